"""The HTTP client that every side uses."""

import aiohttp
import msgspec

JSON = {"Content-Type": "application/json"}


def session(headers=None):
    return aiohttp.ClientSession(headers=JSON | (headers or {}), raise_for_status=True)


async def call(http, method, url, body=None):
    data = None if body is None else msgspec.json.encode(body)
    async with http.request(method, url, data=data) as response:
        return await response.read()
