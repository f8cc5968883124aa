"""Publishes and consumes over gRPC: `THEBUS_TOKEN=... python consumer.py 127.0.0.1:50051`."""

import json
import os
import sys

import grpc

from thebus.v1 import bus_pb2 as pb
from thebus.v1.bus_pb2_grpc import BusServiceStub

bus = BusServiceStub(grpc.insecure_channel(sys.argv[1]))
auth = [("authorization", f"Bearer {os.environ['THEBUS_TOKEN']}")]

order = pb.NewMessage(payload=b'{"orderId": 7}', ordering_key="customer-3")
bus.Publish(pb.PublishRequest(topic="orders", messages=[order]), metadata=auth)

for response in bus.StreamPull(pb.StreamPullRequest(subscription="billing"), metadata=auth):
    for message in response.messages:
        print(message.id, json.loads(message.payload), flush=True)
    bus.Ack(pb.AckRequest(subscription="billing", tokens=[response.token]), metadata=auth)
