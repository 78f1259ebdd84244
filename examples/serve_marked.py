"""Serve an image model with a mark for each customer, and a log for `watch`. Needs `pip install fastapi uvicorn`.

export COPYRISK_KEY=...    # keep it, and publish `copyrisk commitment`
python examples/serve_marked.py model.onnx api-keys.json logs/

`api-keys.json` gives each API key's customer, as in {"k-81f3": "Acme"}. docs/tracing.md goes on from here.
"""

import hashlib
import json
import sys
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Header, HTTPException, Request, Response
from PIL import Image
from torchvision.transforms.functional import to_pil_image, to_tensor

import copyrisk


def service(model, customers, logs):
    """`customers` has the name that goes with each API key."""
    app, marked = FastAPI(), {name: copyrisk.defend(model, "mark", customer=name) for name in customers.values()}
    (logs / "uploads").mkdir(parents=True, exist_ok=True)

    @app.post("/")
    async def answer(request: Request, x_api_key: Annotated[str, Header()] = ""):
        if x_api_key not in customers:
            raise HTTPException(401, "unknown API key")
        customer, upload = customers[x_api_key], await request.body()
        image = Image.open(BytesIO(upload)).convert("RGB")
        path = f"uploads/{hashlib.sha256(upload).hexdigest()}"
        (logs / path).write_bytes(upload)
        with (logs / "requests.jsonl").open("a") as log:
            print(json.dumps({"time": datetime.now(UTC).isoformat(), "client": customer, "image": path}), file=log)

        served, file = marked[customer](to_tensor(image)[None]), BytesIO()
        to_pil_image((served[0] * 255).round().byte()).save(file, "PNG")
        return Response(file.getvalue(), media_type="image/png")

    return app


if __name__ == "__main__":
    model, keys, logs = sys.argv[1:]
    uvicorn.run(service(model, json.loads(Path(keys).read_bytes()), Path(logs)), host="127.0.0.1", port=8000)
