"""The page's own files, with media types that do not depend on the system."""

from pathlib import PurePath

from fastapi import Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}


class PageFiles(StaticFiles):
    """Python takes media types from the Windows registry, which may call a script plain text.

    A browser then refuses to run it as a module.
    """

    async def get_response(self, path: str, scope: Scope) -> Response:
        """Answer a request for a file.

        Args:
            path: The file, relative to the folder that is served.
            scope: The ASGI request.

        Returns:
            The file, or that it has not changed.
        """
        response = await super().get_response(path, scope)
        if media_type := _MEDIA_TYPES.get(PurePath(path).suffix):
            response.headers["content-type"] = f"{media_type}; charset=utf-8"
        return response
