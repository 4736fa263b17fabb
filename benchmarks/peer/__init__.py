"""The same studies as one would write them with Flower, stock PyTorch and Opacus."""

import os

# Set here, so that no module of this package can import Flower first.
os.environ |= {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TRACING_ENABLED": "0",
    "FLWR_LOG_LEVEL": "ERROR",
    "no_grpc_proxy": "127.0.0.1",
}
