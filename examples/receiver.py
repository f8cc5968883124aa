"""A webhook receiver: `PUSH_SECRET=whsec_... python receiver.py 9000`."""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["PUSH_SECRET"])


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            message = webhook.verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_response(401)
        else:
            # Do the work first, then answer. It may come twice, with the same webhook-id.
            print(message["topic"], message["payload"], flush=True)
            self.send_response(204)
        self.end_headers()


ThreadingHTTPServer.request_queue_size = 64  # above maxConcurrency
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver).serve_forever()
