"""The part of `result.json` that only a classifier has. Details are those of the first draw."""

from pydantic import BaseModel


class ClassScore(BaseModel):
    """The test images to which the target gave this label."""

    name: str
    tests: int
    queries: int  # the attack's, that got this label
    fidelity: float


class Mistakes(BaseModel):
    """Counts among the test images with a true label. A shared mistake is the same wrong label."""

    labelled: int
    target: int
    copied: int
    shared: int


class Disagreement(BaseModel):
    name: str
    picture: str  # in `samples/`
    target: str
    copied: str


class Diversity(BaseModel):
    tests: int
    members: list[float]  # the fidelity of each member or sampled sub-network
    disagreement: float  # how often two of them give different labels
    variance: float  # of their probabilities, averaged over classes and images


class Passes(BaseModel):
    passes: int
    fidelity: float


class ClassifierScores(BaseModel, extra="allow"):
    """Fields that only earlier releases wrote are kept as they are."""

    shape: tuple[int, int, int]  # channels, height and width that the copy takes
    tests: int
    query_seconds: float  # spent waiting for the attack's answers, which `seconds` leaves out
    prediction_seconds: float  # for all the tests
    random_queries: int
    queries_needed: int | None = None  # the result's `needed.queries`
    classes: list[ClassScore]
    mistakes: Mistakes | None
    disagreements: list[Disagreement]
    diversity: Diversity
    few_passes: Passes | None
    variance_curve: list[tuple[float, float]]  # epochs, and the variance among members then
