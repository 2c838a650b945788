"""Holds a two-node Ray cluster on loopback until its input closes. Prints its two addresses first.

The lines `remove` and `add` take the second node away and bring a new one.
"""

import os
import sys

from w2v.cluster.connection import private_environment

with private_environment() as (servers, _):
    os.environ.update(servers, RAY_worker_niceness="0")  # or the tests beside it would starve its workers
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    # Jobs are submitted through the agent, whose usual port another test's cluster may hold.
    small = {"num_cpus": 1, "object_store_memory": 2**28, "dashboard_agent_listen_port": 0}
    cluster.add_node(
        include_dashboard=True, dashboard_host="127.0.0.1", dashboard_port=int(sys.argv[1]), **small
    )
    second = cluster.add_node(**small)
    print(cluster.address, f"http://{cluster.webui_url}", servers["RAY_AUTH_TOKEN_PATH"], flush=True)
    for line in sys.stdin:
        second = (
            cluster.add_node(**small) if line == "add\n" else cluster.remove_node(second, allow_graceful=True)
        )
        print("done", flush=True)
    cluster.shutdown()
