"""A real SMTP server on loopback, on the test's own event loop."""

import asyncio
import logging
from collections import defaultdict
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.waiting import eventually

# It logs a client's failed handshake as an error, which would fail the test that wanted one.
logging.getLogger("mail.log").setLevel(logging.CRITICAL)


class Mailbox:
    """`async with Mailbox() as mailbox`, then send to `mailbox.url`.

    `tls` is a server's SSL context, used for STARTTLS unless `smtps`. `login` is the (user,
    password) that it insists on, and may be changed while it runs.
    """

    def __init__(self, tls=None, smtps=False, login=None, **options):
        self.tls, self.smtps, self.login, self.options = tls, smtps, login, options
        self.mails = []  # accepted, and parsed; each also has `.envelope` and `.over_tls`
        self.offered = []  # the same, with those that were then refused
        self.recipients = []  # every RCPT, accepted or not
        self.logins = []
        self.connections = []
        self.open = asyncio.Event()  # clear it to keep senders waiting for the answer to DATA
        self.open.set()
        self._answers = defaultdict(list)

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            self._connection, "127.0.0.1", 0, ssl=self.tls if self.smtps else None
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'smtps' if self.smtps else 'smtp'}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.hang_up()

    def url_with(self, credentials):
        return self.url.replace("://", f"://{credentials}@")

    def answer(self, command, *answers):
        """Give these answers to the next MAIL, RCPT or DATA commands, then accept again."""
        self._answers[command] += answers

    async def received(self, count=1):
        await eventually(lambda: len(self.mails) >= count)
        return self.mails

    def connected(self):
        return [smtp for smtp in self.connections if smtp.transport]

    def hang_up(self):
        for smtp in self.connected():
            smtp.transport.abort()

    def _connection(self):
        smtp = SMTP(
            self,
            hostname="mailbox.test",
            tls_context=None if self.smtps else self.tls,
            authenticator=self._authenticate,
            auth_require_tls=False,  # so that a client that is careless with a password shows
            **self.options,
        )
        self.connections.append(smtp)
        return smtp

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=self.logins[-1] == self.login, handled=False)

    def _scripted(self, command):
        return self._answers[command].pop(0) if self._answers[command] else None

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        if answer := self._scripted("MAIL"):
            return answer
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.recipients.append(address)
        if answer := self._scripted("RCPT"):
            return answer
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=policy.default)
        mail.envelope = envelope
        mail.over_tls = server.transport.get_extra_info("ssl_object") is not None
        self.offered.append(mail)
        await self.open.wait()
        if answer := self._scripted("DATA"):
            return answer
        self.mails.append(mail)
        return "250 OK"


def text_of(mail, subtype="plain"):
    return mail.get_body((subtype,)).get_content().replace("\r\n", "\n").removesuffix("\n")
