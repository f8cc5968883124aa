"""Calls to the notification routes, and a kind to try them with."""

from uuid import uuid4

from tests.support.clients import RestBus, camel

SHIPPED = {
    "name": "OrderShipped",
    "title": "Shipped orders",
    "channels": ["InApp", "Email"],
    "schema": {
        "type": "object",
        "required": ["orderId"],
        "properties": {"orderId": {"type": "integer"}, "note": {"type": "string"}},
    },
    "templates": {
        "ru": {
            "InApp": {
                "subject": "Заказ {{ payload.orderId }}",
                "body": "В пути. {{ payload.note }}",
            },
            "Email": {
                "subject": "Заказ {{ payload.orderId }} {{ payload.note }}",
                "body": "Здравствуйте, {{ recipient.name }}! {{ payload.note }}",
                "html": "<p>{{ payload.note }}</p>",
            },
            "Sms": {"body": "Заказ {{ payload.orderId }}"},
        }
    },
}


def guid():
    return str(uuid4())


class Notifier(RestBus):
    """Paths under /api/ go to the server's root; the rest, to the bus's API."""

    def __init__(self, node, token=None):
        super().__init__(node, token or node.token)
        self.root = node.http

    async def request(self, method, path, **options):
        url = self.root + path if path.startswith("/api/") else path
        return await super().request(method, url, **options)

    async def put(self, path, **fields):
        return await self.request("PUT", path, json=camel(fields))

    async def declare(self, **overrides):
        return await self.post("/admin/apply", kinds=[SHIPPED | camel(overrides)])

    async def person(self, person=None, settings=None, **contact):
        person = person or guid()
        await self.put(f"/api/internal/recipients/{person}", **contact)
        if settings:
            await self.put(f"/api/internal/recipients/{person}/settings", **settings)
        return person

    async def token_of(self, person):
        return (await self.post(f"/api/internal/recipients/{person}/token"))["token"]

    async def enqueue(self, *people, **fields):
        """The answer, with the `key` added."""
        defaults = {"source_message_id": guid(), "kind": "OrderShipped", "payload": {"orderId": 7}}
        fields = defaults | {"recipient_user_ids": people} | fields
        answer = await self.post("/api/internal/notifications/enqueue", **fields)
        return answer | {"key": fields["source_message_id"]}

    async def progress(self, key):
        return await self.get(f"/api/internal/notifications/{key}")
