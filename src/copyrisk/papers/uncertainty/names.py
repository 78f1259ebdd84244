"""The second paper's surrogates by name: `METHOD` or `METHOD:BACKBONE[,BACKBONE...]`."""

from copyrisk.errors import InputError

SURROGATES = {
    "baseline": "one fine-tuned backbone with a feed-forward head",
    "mc-dropout": "the baseline with dropout of one half, averaged over 50 passes",
    "concrete-dropout": "the baseline with learned dropout rates, averaged over 50 passes",
    "bayes": "the baseline with a Bayes-by-Backprop head, averaged over 50 passes",
    "deep-ensemble": "six baselines",
    "heterogeneous-ensemble": "one baseline on each of several backbones",
}
SAMPLED = ("mc-dropout", "concrete-dropout", "bayes")
MEMBERS = 6
UNTRAINED = ".untrained"  # in place of a timm tag: start from random weights
# timm has no weights for the pre-activation ResNet152-V2, so the original layout stands in for it.
BACKBONES = (
    "resnet152.tv2_in1k",
    "inception_v3.tv_in1k",
    "resnet50.tv_in1k",
    "vgg16.tv_in1k",
    "vgg19.tv_in1k",
    "densenet169.tv_in1k",
)


def parse_surrogate(student: str | None) -> tuple[str, list[str]]:
    """The method, and the backbone of each member."""
    import timm

    method, _, listed = (student or "baseline").partition(":")
    several = method == "heterogeneous-ensemble"
    backbones = listed.split(",") if listed else list(BACKBONES if several else BACKBONES[:1])
    if several != (len(backbones) > 1):
        raise InputError(f"the student {method} takes {'two backbones or more' if several else 'one backbone'}")
    for name in backbones:
        if not timm.is_model(name) or ":" in name:
            raise InputError(f"timm has no backbone {name!r}: name one such as resnet18.a1_in1k")
    return method, backbones * (MEMBERS if method == "deep-ensemble" else 1)
