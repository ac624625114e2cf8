"""The routes. They serve butfor's own pages only, and are no public interface."""

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, TypeAdapter, field_validator, model_validator
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from butfor import __version__
from butfor._core import report
from butfor._core.errors import ButforError, InputError
from butfor._core.web.contents import Files, NotFoundError, plain_name
from butfor._core.web.folders import folder_name, transcript, write_folder
from butfor._core.web.guard import Guard
from butfor._core.web.jobs import Jobs
from butfor._core.web.kinds.registry import kinds
from butfor._core.web.workspace import MAX_UPLOAD_BYTES, Record, Workspace

_STATIC = Path(__file__).with_name("static")
_REPORT_STYLE = Path(report.__file__).with_name("templates") / "page.css"
_UNKNOWN_TYPE = "application/octet-stream"  # so that the browser never shows an upload as a page


def _well_formed(content: object) -> Any:
    """Replace what JSON can carry and UTF-8 or a browser cannot: half a character, and NaN."""
    text = json.dumps(content, ensure_ascii=False).encode(errors="replace")
    return json.loads(text, parse_constant=lambda _: None)


class _Body(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _clean(cls, content: object) -> Any:
        return _well_formed(content)


class _Title(_Body):
    title: str = Field(max_length=200)


class _New(_Title):
    kind: str


class _Draft(_Body):
    state: Record
    version: int
    amend: bool = False

    @field_validator("state")
    @classmethod
    def _check_files(cls, state: Record) -> Record:
        TypeAdapter(Files).validate_python(state.get("files", {}))
        return state


class _Work(_Body):
    name: str = Field(max_length=50)
    arguments: Record = Field(default_factory=dict)
    files: Files = Field(default_factory=dict)
    parent: int | None = Field(None, ge=1, le=10**9)


def create_app(workspace: Workspace, jobs: Jobs, token: str, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(Guard, token=token, port=port)
    for routes in (_investigations(workspace, jobs), _files(workspace), _runs(workspace, jobs)):
        app.include_router(routes, prefix=f"/{token}/api")

    @app.get("/")
    def page() -> Response:
        return HTMLResponse((_STATIC / "index.html").read_text("utf-8").replace("{token}", token))

    @app.get(f"/{token}/report.css")
    def report_style() -> Response:
        return FileResponse(_REPORT_STYLE)

    @app.exception_handler(ButforError)
    def refuse(_: Request, error: ButforError) -> Response:
        content = {"message": str(error), "field": getattr(error, "field", None)}
        return JSONResponse(content, 404 if isinstance(error, NotFoundError) else 400)

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return refuse(request, InputError(f"{fault['loc'][-1]!r}: {fault['msg']}."))

    for name, kind in kinds().items():
        if kind.static:
            app.mount(f"/{token}/examples/{name}", StaticFiles(directory=kind.static))
    app.mount(f"/{token}/static", StaticFiles(directory=_STATIC))
    return app


def _investigations(workspace: Workspace, jobs: Jobs) -> APIRouter:
    routes = APIRouter()

    @routes.get("/about")
    def about() -> Any:
        described = {
            name: asdict(kind) | {"static": bool(kind.static)} for name, kind in kinds().items()
        }
        fixed = {"version": __version__, "trust": jobs.trust, "uploadLimit": MAX_UPLOAD_BYTES}
        return _well_formed(fixed | {"kinds": described})

    @routes.get("/investigations")
    def listed() -> list[Record]:
        return workspace.investigations()

    @routes.post("/investigations")
    def create(new: _New) -> str:
        if new.kind not in kinds():
            raise InputError(f"There is no kind of investigation called {new.kind!r}.")
        return workspace.create(new.kind, new.title)

    @routes.get("/investigations/{key}")
    def read(key: str) -> Any:
        return _well_formed(workspace.investigation(key))

    @routes.patch("/investigations/{key}")
    def rename(key: str, changes: _Title) -> None:
        workspace.rename(key, changes.title)

    @routes.delete("/investigations/{key}")
    def delete(key: str) -> None:
        jobs.kill_all(key)
        workspace.delete(key)

    @routes.post("/investigations/{key}/draft")
    def save(key: str, draft: _Draft) -> Record:
        return workspace.save(key, draft.state, draft.version, amend=draft.amend) | {"state": None}

    @routes.post("/investigations/{key}/draft/{direction}")
    def step(key: str, direction: Literal["undo", "redo"]) -> Any:
        return _well_formed(workspace.step(key, direction))

    return routes


def _files(workspace: Workspace) -> APIRouter:
    routes = APIRouter()

    @routes.put("/investigations/{key}/files/{name:path}")
    async def upload(key: str, name: str, request: Request) -> str:
        plain_name(name)
        try:
            with workspace.contents.scratch() as folder:
                with (path := folder / "upload").open("wb") as file:
                    async for chunk in request.stream():
                        file.write(chunk)
                return await run_in_threadpool(workspace.keep, key, name, path)
        except ClientDisconnect as error:
            raise InputError(f"{name}: the upload was cut short.") from error
        except OSError as error:
            raise InputError(f"{name}: cannot be kept: {error.strerror}.") from error

    @routes.get("/files")
    def offered() -> list[Record]:
        return workspace.offered()

    @routes.get("/files/{digest}/{name}")
    def download(digest: str, name: str) -> Response:
        path = workspace.contents.path(digest)
        return FileResponse(path, media_type=_UNKNOWN_TYPE, filename=plain_name(name))

    return routes


def _runs(workspace: Workspace, jobs: Jobs) -> APIRouter:
    routes = APIRouter(prefix="/investigations/{key}")

    @routes.post("/calls")
    def call(key: str, work: _Work) -> Any:
        return jobs.call(key, work.name, work.arguments, work.files)

    @routes.post("/runs")
    def start(key: str, work: _Work) -> int:
        return jobs.start(key, work.name, work.arguments, work.files, work.parent)

    @routes.get("/runs")
    def listed(key: str) -> list[Record]:
        return workspace.runs(key)

    @routes.get("/runs/{number}")
    def status(key: str, number: int) -> Record:
        return jobs.status(key, number)

    @routes.post("/runs/{number}/cancel")
    def cancel(key: str, number: int) -> None:
        jobs.cancel(key, number)

    @routes.get("/runs/{number}/folder")
    def folder(key: str, number: int) -> Response:
        title, run = workspace.investigation(key)["title"], workspace.run(key, number)
        with ExitStack() as stack:
            path = stack.enter_context(workspace.contents.scratch()) / "folder"
            write_folder(path, title, run, workspace.contents)
            name, clean_up = f"{folder_name(title, number)}.zip", stack.pop_all().close
        return FileResponse(
            path, media_type=_UNKNOWN_TYPE, filename=name, background=BackgroundTask(clean_up)
        )

    @routes.get("/transcript.{suffix}")
    def joined(
        key: str, suffix: Literal["toml", "html"], run: Annotated[list[int], Query()]
    ) -> Response:
        whole = transcript([workspace.run(key, number) for number in run], workspace.contents)
        return Response(
            whole.cases[0].toml if suffix == "toml" else whole.to_html(),
            media_type=_UNKNOWN_TYPE,
            headers={"Content-Disposition": f'attachment; filename="transcript.{suffix}"'},
        )

    return routes
