"""`ray start`, with this node's address fixed at 127.0.0.1.

Left alone, Ray either refuses to start a second node or has it listen on every interface.
"""

from ray._private import ray_constants, services
from ray.scripts.scripts import main

if __name__ == "__main__":
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda address=None: "127.0.0.1"
    main()
