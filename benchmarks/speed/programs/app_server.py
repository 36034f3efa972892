"""Serves a built single-page app, and its stories: app_server DIRECTORY PORT HOST..."""

import sys
from pathlib import Path

from aiohttp import web

HEADLINE = "The story behind page"
TEXT = "The work began early in the spring, and went better than anyone had hoped. " * 40


def main(directory: str, port: str, *hosts: str) -> None:
    async def get_story(request: web.Request) -> web.Response:
        headline = f"{HEADLINE} {request.match_info['number']}"
        if request.match_info["format"] == "md":
            return web.Response(text=f"# {headline}\n\n{TEXT}")
        return web.json_response({"headline": headline, "text": TEXT})

    async def get_asset(request: web.Request) -> web.FileResponse:
        path = Path(directory, "assets", request.match_info["name"])
        return web.FileResponse(path, headers={"Cache-Control": "max-age=86400"})

    async def get_app_shell(_: web.Request) -> web.FileResponse:
        return web.FileResponse(Path(directory, "index.html"))

    app = web.Application()
    app.router.add_get("/data/{number}.{format}", get_story)
    app.router.add_get(r"/assets/{name:[\w.-]+}", get_asset)
    app.router.add_get(r"/{route:(stories/\d+)?}", get_app_shell)
    web.run_app(app, host=list(hosts), port=int(port), print=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
