"""A real Gradio app on loopback. `python tests/gradio_app.py PORT` runs it; tests use `servers.gradio_app()`."""

import sys

import gradio as gr


def dim(image, divisor):
    if not image.any():
        raise gr.Error("nothing to see")
    return image // int(divisor)


def classify(photo):
    means = photo.mean(axis=(0, 1))
    return dict(zip(("red", "green", "blue"), map(float, means / means.sum()), strict=True))


def inspect(image, caption, request: gr.Request):
    """Answers in Gradio's default format, and with what the request carried."""
    headers = " ".join(f"{name}={value}" for name, value in request.headers.items())
    return image // 2, [caption, str("Bearer made-up" in headers), str("copyrisk/" in headers), str("hf_" in headers)]


with gr.Blocks(analytics_enabled=False) as app:
    source, button = gr.Image(), gr.Button()
    button.click(dim, [source, gr.Slider(1, 8, value=2)], gr.Image(format="png"))
    button.click(classify, source, gr.Label())
    button.click(inspect, [source, gr.Textbox()], [gr.Image(label="picture"), gr.JSON(label="seen")])

app.launch(server_name="127.0.0.1", server_port=int(sys.argv[1]), share=False, ssr_mode=False, quiet=True)
