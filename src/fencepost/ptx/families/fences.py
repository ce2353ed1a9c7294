"""fence and membar, with their proxy forms."""

from fencepost.machine.op import NEXT, Op
from fencepost.machine.state import Warp
from fencepost.machine.strong import ACQUIRES, RELEASES
from fencepost.native.function import native
from fencepost.ordering.actor import (
    CLUSTER_SHARED,
    GLOBAL,
    OWN_SHARED,
    acquire_fence,
    proxy_fence,
    release_fence,
    shared_fence,
    tick,
)
from fencepost.ordering.clocks import GPU, HALFWAY, READS_RELEASED, advance
from fencepost.ordering.flags import acquire_imports
from fencepost.ptx.decoding import Decoding, decodes
from fencepost.ptx.qualifiers import ORDERS, SCOPES

_PROXY_SPACES = {
    "global": GLOBAL,
    "shared::cta": OWN_SHARED,
    "shared::cluster": CLUSTER_SHARED,
    None: GLOBAL | CLUSTER_SHARED,
}
_RESTRICTIONS = {
    "sync_restrict::shared::cta": OWN_SHARED,
    "sync_restrict::shared::cluster": CLUSTER_SHARED,
}


class Fence(Op):
    scope: int
    order: int


class ProxyFence(Op):
    spaces: int


@native
def _fence(warp: Warp, op: Fence, lanes: int) -> int:
    if op.order & ACQUIRES:
        acquire_fence(warp.actor, lanes, op.scope)
        if op.scope == GPU:
            acquire_imports(warp.actor, warp.cluster.mail)
    if op.order & RELEASES:
        release_fence(warp.actor, op.scope)
    return NEXT


@native
def _shared_fence(warp: Warp, op: Fence, lanes: int) -> int:
    shared_fence(warp.actor, op.order == RELEASES)
    return NEXT


@native
def _read_fence(warp: Warp, op: Fence, lanes: int) -> int:
    warp.cluster.timeline.has_restricted_fences = True
    advance(warp.actor.clock, READS_RELEASED, warp.actor.warp, warp.actor.time)
    tick(warp.actor)
    return NEXT


@native
def _proxy_fence(warp: Warp, op: ProxyFence, lanes: int) -> int:
    proxy_fence(warp.actor, lanes, op.spaces)
    return NEXT


@native
def _init_fence(warp: Warp, op: Op, lanes: int) -> int:
    advance(warp.actor.clock, HALFWAY, warp.actor.warp, warp.actor.time)
    tick(warp.actor)
    return NEXT


def _take_fence(decoding: Decoding) -> Fence:
    order = ORDERS.get(
        decoding.take("sc", "acq_rel", "acquire", "release") or "", ACQUIRES | RELEASES
    )
    scope = decoding.need("gl", *SCOPES)
    decoding.features.add("fences")
    return Fence(scope=SCOPES.get(scope, GPU), order=order)


@decodes("fence", "membar")
def _decode_fence(decoding: Decoding) -> None:
    if decoding.take("mbarrier_init"):
        decoding.need("release")
        decoding.need("cluster")
        decoding.emit(_init_fence, Op())
    elif decoding.take(*_RESTRICTIONS):
        decoding.emit(_shared_fence, _take_fence(decoding))
    else:
        decoding.emit(_fence, _take_fence(decoding))


@decodes("fence.proxy.alias", "membar.proxy.alias")
def _decode_alias_fence(decoding: Decoding) -> None:
    """No two addresses are aliases here, so it has nothing to order."""
    if decoding.take("acquire", "release"):
        decoding.need(*SCOPES)


@decodes("fence.proxy.async", "membar.proxy.async")
def _decode_proxy_fence(decoding: Decoding) -> None:
    space = decoding.take("global", "shared::cta", "shared::cluster")
    decoding.emit(_proxy_fence, ProxyFence(spaces=_PROXY_SPACES[space]))


@decodes("fence.proxy.async::generic")
def _decode_one_way_proxy_fence(decoding: Decoding) -> None:
    """Either half counts as a proxy fence, and as the release or acquire fence that it names."""
    if decoding.take("sync_restrict::shared::cluster::read"):
        decoding.emit(_read_fence, _take_fence(decoding))
        return
    spaces = _RESTRICTIONS[decoding.need(*_RESTRICTIONS)]
    decoding.emit(_shared_fence, _take_fence(decoding))
    decoding.emit(_proxy_fence, ProxyFence(spaces=spaces))
