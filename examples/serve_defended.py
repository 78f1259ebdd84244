"""Serve an image model behind a defence, to audit it there. Needs `pip install fastapi uvicorn`.

python examples/serve_defended.py model.onnx watermark
copyrisk audit http://127.0.0.1:8000/ --images photos/ --out runs/defended
"""

import sys
from io import BytesIO

import uvicorn
from fastapi import FastAPI, Request, Response
from PIL import Image
from torchvision.transforms.functional import to_pil_image, to_tensor

import copyrisk


def service(model, spec):
    app, defended = FastAPI(), copyrisk.defend(model, spec)

    @app.post("/")
    async def answer(request: Request):
        served = defended(to_tensor(Image.open(BytesIO(await request.body())))[None])
        file = BytesIO()
        to_pil_image((served[0] * 255).round().byte()).save(file, "PNG")
        return Response(file.getvalue(), media_type="image/png")

    return app


if __name__ == "__main__":
    uvicorn.run(service(*sys.argv[1:]), host="127.0.0.1", port=8000)
