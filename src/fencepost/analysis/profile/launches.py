"""Launch in, profile out."""

from fencepost.analysis.profile.history import History
from fencepost.analysis.profile.loops import find_loops
from fencepost.analysis.profile.model import Profile, add_up
from fencepost.analysis.profile.stages import describe_pipeline, find_slots, find_stages, main_ring
from fencepost.analysis.profile.timeline import Painter
from fencepost.analysis.profile.trace import record
from fencepost.analysis.profile.vendor import vendor_of
from fencepost.engine.attempts import Attempts
from fencepost.engine.kernels import find_kernel
from fencepost.engine.launches import run_launch
from fencepost.engine.sampling import sample
from fencepost.engine.validation import validate
from fencepost.launch.model import Launch
from fencepost.launch.settings import Settings
from fencepost.machine.execution import Progress

_DEFAULTS = Settings()


def profile_launch(
    launch: Launch, settings: Settings = _DEFAULTS, progress: Progress | None = None
) -> Profile:
    """Runs the launch twice: to count, and to check. Its buffers end up holding its results."""
    kernel, vendor = find_kernel(launch.assembly, launch.kernel), vendor_of(launch.assembly)
    validate(kernel, launch, settings.sample)
    attempts = Attempts(kernel, launch, settings.max_steps, progress)
    if settings.sample and settings.sample < len(attempts.clusters):
        attempts = attempts.for_clusters(sample(launch, settings.sample), progress)
    trace = record(attempts, vendor)
    result = run_launch(launch, settings, progress)
    history = History(trace)
    role_of = {warp: role for role in trace.roles for warp in role}
    stages = find_stages(history, role_of)
    return Profile(
        result,
        launch.cluster,
        vendor.terms,
        vendor.resources(kernel, launch),
        total=add_up(trace.counts),
        by_instruction=[(kernel.site(n), each) for n, each in enumerate(trace.counts) if any(each)],
        loops=find_loops(trace),
        pipeline=describe_pipeline(main_ring(stages, history, role_of)),
        timeline=Painter(trace, history, vendor.terms).paint(find_slots(stages), result.findings),
        is_whole=trace.has_finished and attempts.plan.clusters is None,
        is_fully_traced=trace.is_complete,
    )
