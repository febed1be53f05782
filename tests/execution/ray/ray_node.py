"""`ray start`, with this node's address fixed at NODE_ADDRESS or 127.0.0.1, until stdin closes.

Left alone, Ray either refuses to start a second node or has it listen on every interface.
"""

import os
import threading

from ray._private import ray_constants, services
from ray.scripts.scripts import main


def end_with_the_tests():
    os.read(0, 1)
    os._exit(1)  # the node's processes share this one's fate


if __name__ == "__main__":
    threading.Thread(target=end_with_the_tests, daemon=True).start()
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda address=None: os.getenv("NODE_ADDRESS", "127.0.0.1")
    main()
