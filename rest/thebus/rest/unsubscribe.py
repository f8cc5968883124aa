"""The link in a mail (RFC 8058). Scanners follow links, so only a POST changes anything."""

from html import escape

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from thebus.rest.routing import TheCore

router = APIRouter(prefix="/api/unsubscribe", include_in_schema=False)

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>Unsubscribe</title>
<body style="font: 1.1rem/1.5 system-ui; max-width: 30rem; margin: 20vh auto; padding: 1rem">
<h1>{title}</h1>{content}
"""
ASK = """<form method="post"><p>Stop getting these by email?</p>
<button name="List-Unsubscribe" value="One-Click" style="font: inherit">Unsubscribe</button>
</form>"""
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}


@router.get("/{link}")
async def ask(core: TheCore, link: str) -> HTMLResponse:
    return await page(core, link, ASK)


@router.post("/{link}")
async def unsubscribe(core: TheCore, link: str) -> HTMLResponse:
    await core.notifications.preferences.unsubscribe(link)
    return await page(core, link, "<p>You will get no more of these by email.</p>")


async def page(core: TheCore, link: str, content: str) -> HTMLResponse:
    title = await core.notifications.preferences.title_behind(link)
    return HTMLResponse(PAGE.format(title=escape(title), content=content), headers=HEADERS)
