"""Joins the workers into a process group that listens on the node's Ray address only.

Ray Train's own backend lets torch open its store on every interface.
"""

import ipaddress
import os
import socket
import uuid
from datetime import timedelta

import psutil
import ray
import torch
import torch.distributed as dist

Address = str | tuple[str, int]  # A file, or a server's host and port.
_stores: list[dist.TCPStore] = []  # Keeps the first worker's server alive.


def serve() -> Address:
    """In the first worker: where all of them are to meet."""
    family, ip = _own_address()
    if ipaddress.ip_address(ip).is_loopback:
        # All workers are on this machine. A TCP store would ask the DNS server for loopback's name.
        return os.path.join(ray._private.worker.global_worker.node.get_session_dir_path(), uuid.uuid4().hex)
    server = socket.create_server((ip, 0), family=family)
    port = server.getsockname()[1]
    _stores.append(
        dist.TCPStore(ip, port, is_master=True, wait_for_workers=False, master_listen_fd=server.detach())
    )
    return ip, port


def join(address: Address, rank: int, workers: int, seconds: float, device: torch.device) -> None:
    """A collective that takes longer than `seconds` fails."""
    timeout, (_, ip) = timedelta(seconds=seconds), _own_address()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == ip for each in addresses):
            # Left alone, Gloo listens where the host's name points, which on Debian is loopback.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={name}")
    store = (
        dist.FileStore(address, workers)
        if isinstance(address, str)
        else dist.TCPStore(*address, timeout=timeout)
    )
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"  # The hosts have sums to make too.
    dist.init_process_group(backend, store=store, rank=rank, world_size=workers, timeout=timeout)


def _own_address() -> tuple[socket.AddressFamily, str]:
    family, *_, (ip, *_) = socket.getaddrinfo(ray.util.get_node_ip_address(), 0)[0]
    return family, str(ip)
