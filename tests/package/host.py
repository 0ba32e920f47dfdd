"""Calls the daemon through a plugin and through grpcio, with the same .proto, in one process."""

import ctypes
import importlib
import os
import sys

path, proto_folder, order = sys.argv[1:]
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
sys.path.append(proto_folder)
if order == "before":
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
grpc = importlib.import_module("grpc")
messages, services = grpc.protos_and_services("tensord/v1/tensord.proto")
# And Debian's C++ one, as a program that links it has.
ctypes.CDLL("libprotobuf.so", ctypes.RTLD_GLOBAL)
plugin = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
plugin.Sum.restype = ctypes.c_float

with grpc.insecure_channel(os.environ["TENSORD_TARGET"]) as channel:
    tensor = {"info": {"dtype": "U8", "shape": [3]}, "data": bytes([1, 9, 2])}
    reply = services.TensordStub(channel).Run(
        messages.RunRequest(call={"op": "max", "inputs": [tensor]})
    )
    print(f"through the library {plugin.Sum():g}, through grpcio {reply.outputs[0].data[0]}")
