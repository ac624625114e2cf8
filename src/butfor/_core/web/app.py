"""The routes. They serve butfor's own pages only, and are no public interface."""

import shutil
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from butfor import __version__
from butfor._core import report
from butfor._core.errors import ButforError, InputError
from butfor._core.runtime.files import replacing
from butfor._core.web.examples import examples
from butfor._core.web.guard import Guard
from butfor._core.web.jobs import Jobs
from butfor._core.web.workspace import MAX_UPLOAD_BYTES, NotFoundError, Record, Workspace, inside

_STATIC = Path(__file__).with_name("static")
_REPORT_STYLE = Path(report.__file__).with_name("templates") / "page.css"


class _New(BaseModel):
    kind: str
    title: str = Field(max_length=200)


class _Changes(BaseModel):
    title: str | None = Field(None, max_length=200)
    state: dict[str, Any] | None = None


class _Work(BaseModel):
    action: str = Field(max_length=50)
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Copy(BaseModel):
    investigation: str
    name: str


def create_app(workspace: Workspace, jobs: Jobs, token: str, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(Guard, token=token, port=port)
    for routes in (_investigations(workspace, jobs), _files(workspace), _jobs(jobs)):
        app.include_router(routes, prefix=f"/{token}/api")

    @app.get("/")
    def page() -> Response:
        return HTMLResponse((_STATIC / "index.html").read_text("utf-8").replace("{token}", token))

    @app.get(f"/{token}/report.css")
    def report_style() -> Response:
        return FileResponse(_REPORT_STYLE)

    @app.exception_handler(ButforError)
    def refuse(_: Request, error: ButforError) -> Response:
        return PlainTextResponse(str(error), 404 if isinstance(error, NotFoundError) else 400)

    for name, example in examples().items():
        folder = Path(example.__path__[0]) / "static"
        app.mount(f"/{token}/examples/{name}", StaticFiles(directory=folder))
    app.mount(f"/{token}/static", StaticFiles(directory=_STATIC))
    return app


def _investigations(workspace: Workspace, jobs: Jobs) -> APIRouter:
    routes = APIRouter()

    @routes.get("/about")
    def about() -> Record:
        return {
            "version": __version__,
            "trust": jobs.trust,
            "uploadLimit": MAX_UPLOAD_BYTES,
            "examples": [
                {"kind": kind, "title": example.TITLE, "summary": example.SUMMARY}
                for kind, example in examples().items()
            ],
        }

    @routes.get("/investigations")
    def listed() -> list[Record]:
        return [
            investigation | {"files": workspace.files(investigation["id"])}
            for investigation in workspace.investigations()
        ]

    @routes.post("/investigations")
    def create(new: _New) -> Record:
        if new.kind not in ("audit", "ask", *examples()):
            raise InputError(f"There is no kind of investigation called {new.kind!r}.")
        return workspace.investigation(workspace.create(new.kind, new.title))

    @routes.get("/investigations/{key}")
    def read(key: str) -> Record:
        return workspace.investigation(key)

    @routes.patch("/investigations/{key}")
    def update(key: str, changes: _Changes) -> None:
        workspace.update(key, changes.title, changes.state)

    @routes.delete("/investigations/{key}")
    def delete(key: str) -> None:
        jobs.kill_all(key)
        workspace.delete(key)

    return routes


def _files(workspace: Workspace) -> APIRouter:
    routes = APIRouter(prefix="/investigations/{key}")

    def existing(folder: Path, name: str) -> Path:
        if not (path := inside(folder, name)).is_file():
            raise NotFoundError(f"There is no file {name!r}.")
        return path

    def download(path: Path) -> Response:
        # As an attachment of no known type, so that the browser never shows an upload as a page.
        return FileResponse(path, media_type="application/octet-stream", filename=path.name)

    @routes.put("/files/{name}")
    async def upload(key: str, name: str, request: Request) -> None:
        try:
            with (
                replacing(inside(workspace.folder_of(key), name)) as scratch,
                scratch.open("wb") as file,
            ):
                async for chunk in request.stream():
                    file.write(chunk)
        except ClientDisconnect as error:
            raise InputError(f"{name}: the upload was cut short.") from error

    @routes.post("/files")
    def copy(key: str, source: _Copy) -> None:
        original = existing(workspace.folder_of(source.investigation), source.name)
        with replacing(inside(workspace.folder_of(key), source.name)) as scratch:
            shutil.copyfile(original, scratch)

    @routes.get("/files/{name}")
    def read_file(key: str, name: str) -> Response:
        return download(existing(workspace.folder_of(key), name))

    @routes.get("/outputs/{name}")
    def read_output(key: str, name: str) -> Response:
        return download(existing(workspace.folder_of(key) / "outputs", name))

    return routes


def _jobs(jobs: Jobs) -> APIRouter:
    routes = APIRouter()

    @routes.post("/investigations/{key}/jobs")
    def start(key: str, work: _Work) -> str:
        return jobs.start(key, work.action, work.arguments)

    @routes.post("/investigations/{key}/calls")
    def call(key: str, work: _Work) -> Any:
        return jobs.call(key, work.action, work.arguments)

    @routes.get("/jobs/{job}")
    def status(job: str) -> Record:
        return jobs.status(job)

    @routes.post("/jobs/{job}/cancel")
    def cancel(job: str) -> None:
        jobs.cancel(job)

    return routes
