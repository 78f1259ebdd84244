"""The depths of an image model's inputs and outputs."""

from pydantic import BaseModel

from copyrisk.images.pixels import Pixels, Range, Ranges


class Depths(BaseModel):
    """How stored values map to [0, 1] on either side, and which type answers which type of input."""

    inputs: Ranges
    outputs: Ranges
    types: dict[str, str]

    def of_answer(self, query: Pixels) -> Range:
        dtype, own = query.dtype.name, self.inputs.of(query)
        if own == self.inputs.known.get(dtype) and dtype in self.types:
            return self.outputs.known[self.types[dtype]]
        changed = [answer for asked, answer in self.types.items() if asked != answer]
        return self.outputs.known[changed[0]] if changed else own
