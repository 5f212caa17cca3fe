"""The routes under /api, which take benchmark runs and give results."""

import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from wgfuse.bench.scores import scores_of
from wgfuse.hub import downloads, plausibility
from wgfuse.hub.database import Database
from wgfuse.hub.middleware import MAX_BYTES, charge
from wgfuse.hub.rate_limits import RateLimiter
from wgfuse.hub.schema import (
    MAX_ID,
    BenchmarkRun,
    ErrorResponse,
    Receipt,
    ResultDetail,
    ResultPage,
    ResultQuery,
    Summary,
)
from wgfuse.hub.store import ResultStore
from wgfuse.hub.summary import Summariser

ROWS_PER_REQUEST = 100  # A download counts as a request for each so many.
JSON, CSV, LINES = "application/json", "text/csv", "application/jsonl"

Endpoint = Callable[..., Any]

_CAUSES = {
    400: "The body cannot be read.",
    404: "There is no such result, or it is hidden.",
    408: "The body came too slowly.",
    413: f"The body is larger than {MAX_BYTES >> 10} KiB.",
    415: "The body is not marked as JSON.",
    422: "A field or a parameter is wrong, or the timings are not plausible.",
    429: "This address has asked too often. The header Retry-After says how long to wait.",
    503: "The database is full or busy. Nothing was stored.",
}


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {each: {"model": ErrorResponse, "description": _CAUSES[each]} for each in statuses}


def _text(kind: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"description": "Every result.", "content": {kind: {}}}}


def _marked_as_json(request: Request) -> None:
    """A browser lets another site's page post JSON only with consent, and the hub never agrees."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise HTTPException(415, f"Send a run with the header `Content-Type: {JSON}`.")


async def _no_query(request: Request) -> None:
    """To ignore a filter would silently give a wrong answer."""
    if request.query_params:
        raise HTTPException(422, "This takes no parameters. Only /api/results filters.")


async def _no_repeats(request: Request) -> None:
    if len(request.query_params.multi_items()) > len(request.query_params):
        raise HTTPException(422, "Give each parameter only once.")


def api(database: Database, requests: RateLimiter) -> APIRouter:
    router = APIRouter(prefix="/api", responses=_errors(422, 429, 503))
    store, summarise = ResultStore(database), Summariser(database)

    def get(path: str, **options: Any) -> Callable[[Endpoint], Endpoint]:
        """Adds a route for GET and for HEAD, which only recent versions of FastAPI add."""
        head = router.head(path, include_in_schema=False, **options)
        return lambda endpoint: head(router.get(path, **options)(endpoint))

    async def charge_for_download(request: Request) -> None:
        if request.method != "HEAD":
            charge(requests, request, "requests", store.count() / ROWS_PER_REQUEST)

    @router.post(
        "/results",
        status_code=201,
        dependencies=[Depends(_marked_as_json)],
        responses={200: {"model": Receipt, "description": "The hub already had this run."}}
        | _errors(400, 408, 413, 415),
        response_description="The run is on the disk.",
    )
    def submit_a_run(run: BenchmarkRun, response: Response) -> Receipt:
        """Publishes a run. The hub scores it from its raw timings, and counts it once."""
        report = run.model_dump(exclude={"scores"})
        if run.timings.workloads.transformer is None:
            del report["timings"]["workloads"]["transformer"]
        if problem := plausibility.first_problem(report):
            raise HTTPException(422, f"This run is not plausible: {problem}")
        receipt = store.add(report)
        response.status_code = 201 if receipt.created else 200
        return receipt

    @get("/results", response_model=ResultPage, dependencies=[Depends(_no_repeats)])
    def list_results(query: Annotated[ResultQuery, Query()]) -> Response:
        """A page of results, the newest first unless asked otherwise."""
        total, rows = store.page(query)
        listed = ",".join(map(downloads.as_json, rows))
        return Response(f'{{"total":{total},"results":[{listed}]}}', media_type=JSON)

    before = [Depends(_no_query), Depends(charge_for_download)]

    @get("/results.csv", responses=_text(CSV), response_class=Response, dependencies=before)
    def download_csv(request: Request) -> Response:
        """All results, the oldest first. Text that looks like a formula gets a quote."""
        return _file(request, "csv", CSV, downloads.csv_lines(store.batches()))

    @get("/results.jsonl", responses=_text(LINES), response_class=Response, dependencies=before)
    def download_json_lines(request: Request) -> Response:
        """All results, the oldest first, one to a line, with their text unchanged."""
        return _file(request, "jsonl", LINES, downloads.json_lines(store.batches()))

    @get("/results/{id}", response_model=ResultDetail, responses=_errors(404))
    def get_a_result(id: Annotated[int, Path(ge=1, le=MAX_ID)]) -> Response:
        """One result, with all its scores."""
        if not (row := store.get(id)):
            raise HTTPException(404, f"There is no result {id}.")
        row["scores"] = scores_of(json.loads(row["timings"]), row["size"])
        return Response(downloads.as_json(row), media_type=JSON)

    @get("/summary", dependencies=[Depends(_no_query)])
    def summarise_by_vendor() -> Summary:
        """Quartiles by vendor, apart for each protocol, size, kind of adapter and way to run."""
        return summarise()

    return router


def _file(request: Request, suffix: str, kind: str, parts: Iterator[str]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="wgfuse-results.{suffix}"'}
    body = () if request.method == "HEAD" else parts
    return StreamingResponse(body, media_type=kind, headers=headers)
