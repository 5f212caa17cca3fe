"""What the API takes and gives. The descriptions here are its documentation."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from wgfuse.bench.protocol import MIN_ROUNDS, SizeName
from wgfuse.bench.report import MAX_TEXT, VENDORS

MAX_ROUNDS = 64
MAX_ROWS = 1000  # In a page.
MAX_ID = 2**53 - 1

# No control characters, and none that are unseen, end a line, or turn the text round.
_PLAIN = "^[^\\x00-\\x1f\\x7f-\\x9f\\u061c\\u200b-\\u200f\\u2028-\\u202e\\u2060-\\u2069\\ufeff]*$"

Backend = Literal["Vulkan", "Metal", "D3D12", "D3D11", "OpenGL", "OpenGLES", "WebGPU"]
Browser = Literal[
    "native", "Chrome", "Edge", "Firefox", "Safari", "Opera", "Samsung Internet", "Other"
]
System = Literal["Windows", "macOS", "Linux", "Android", "iOS", "ChromeOS", "Other"]
Vendor = Literal[VENDORS]  # type: ignore[valid-type]
Seconds = Annotated[
    list[Annotated[float, Field(ge=0, le=600)]],
    Field(min_length=MIN_ROUNDS, max_length=MAX_ROUNDS),
]
Count = Annotated[int, Field(ge=1, le=10**7)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class RunDevice(_StrictModel):
    gpu: str = Field(min_length=1, max_length=MAX_TEXT, pattern=_PLAIN)
    driver: str = Field(max_length=MAX_TEXT, pattern=_PLAIN, description="Empty in a browser.")
    backend: Backend = Field(description="WebGPU in a browser, which does not tell more.")
    software: bool = Field(description="Whether the adapter is really the CPU.")
    browser: Browser = Field(description="native, for a run from Python.")
    browser_version: Annotated[int, Field(ge=1, le=9999)] | None = Field(
        description="The major one."
    )
    os: System


class TimingSeries(_StrictModel):
    repeats: Count = Field(description="How many times a round does the work.")
    seconds: Seconds = Field(description="Each round's time.")


class VariantTimings(TimingSeries):
    dispatches: Count = Field(description="In one evaluation of the workload.")


class WorkloadTimings(_StrictModel):
    fused: VariantTimings
    unfused: VariantTimings


class SuiteTimings(_StrictModel):
    acrobot: WorkloadTimings
    mountaincar: WorkloadTimings
    backtest: WorkloadTimings
    nbody: WorkloadTimings
    rastrigin: WorkloadTimings
    transformer: WorkloadTimings | None = Field(None, description="Left out without the llm extra.")


class ChainTimings(TimingSeries):
    host_seconds: Seconds = Field(
        description="The part of each round spent recording and submitting."
    )


class TimestampedChainTimings(ChainTimings):
    gpu_seconds: Seconds | None = Field(description="One chain of each round, by the GPU's clock.")


class OverheadTimings(_StrictModel):
    single: TimingSeries = Field(description="One dispatch and its read-back.")
    submits: ChainTimings = Field(description="A chain, with a submit for each dispatch.")
    one_pass: TimestampedChainTimings = Field(description="The same chain in one pass.")


class RunTimings(_StrictModel):
    timer_seconds: float = Field(gt=0, le=1, description="The least step of the clock.")
    discarded_rounds: int = Field(ge=0, le=10**6, description="Those timed in a hidden tab.")
    workloads: SuiteTimings
    overhead: OverheadTimings


class BenchmarkRun(_StrictModel):
    """What `wgfuse bench --json` prints."""

    format: Literal["wgfuse-bench"]
    version: int = Field(ge=1, le=1, description="Of this format.")
    protocol: int = Field(ge=1, le=1, description="The version of the work and of the method.")
    size: SizeName
    wgfuse: str = Field(pattern=r"^[0-9][0-9a-z.+]*$", max_length=32, description="The release.")
    device: RunDevice
    timings: RunTimings
    scores: dict[str, Any] | None = Field(None, description="Ignored: the hub works out its own.")


class Receipt(BaseModel):
    id: int
    created: bool = Field(description="False if the hub already had this run.")
    hidden: bool = Field(description="True if it had, and its operator has hidden it.")


class ResultRow(RunDevice):
    id: int
    time: str = Field(description="When the hub took it, in UTC.")
    protocol: int
    size: SizeName
    wgfuse: str
    vendor: Vendor = Field(description="From the GPU's name.")
    score: float = Field(description="Fused steps a second, in millions: a geometric mean.")
    speedup: float = Field(description="Unfused time over fused time: a geometric mean.")
    dispatch_us: float = Field(description="A dispatch in a chain, with a submit each.")
    timings: RunTimings


class ResultDetail(ResultRow):
    scores: dict[str, Any] = Field(description="Every median, with its 95% confidence interval.")


class ResultPage(BaseModel):
    total: int = Field(description="All that match, on any page.")
    results: list[ResultRow]


class ResultQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    q: str = Field(
        "",
        max_length=MAX_TEXT,
        description="Words that must all be in the GPU, vendor, backend, browser or OS.",
    )
    vendor: Vendor | None = None
    backend: Backend | None = None
    browser: Browser | None = None
    os: System | None = None
    software: bool | None = None
    size: SizeName | None = None
    protocol: int | None = Field(None, ge=1, le=MAX_ID)
    sort: Literal["time", "gpu", "score", "speedup", "dispatch_us"] = "time"
    order: Literal["asc", "desc"] = "desc"
    limit: int = Field(50, ge=1, le=MAX_ROWS)
    offset: int = Field(0, ge=0, le=MAX_ID)


class Quartiles(BaseModel):
    """Over devices, each of which counts once, by the median of its runs."""

    q1: float
    median: float
    q3: float


class VendorSummary(BaseModel):
    protocol: int
    size: SizeName
    software: bool
    native: bool = Field(description="Whether these ran from Python, and not in a browser.")
    vendor: Vendor
    runs: int
    devices: int = Field(description="Distinct pairs of a GPU's name and an OS.")
    score: Quartiles
    speedup: Quartiles
    dispatch_us: Quartiles


class Summary(BaseModel):
    groups: list[VendorSummary]


class ErrorResponse(BaseModel):
    detail: str = Field(description="The cause, as a sentence.")
