"""Single questions to the coordinator. They fail at once, and say where the way is blocked."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from veil_core.errors import Refused
from veil_core.study import Study
from veil_core.transport import HASH_SHOWN, listed, printable
from veil_party.network.route import PROBE_SECONDS, Blocked, Route
from veil_protos import relay_pb2 as pb
from veil_protos.relay_pb2_grpc import RelayStub


def greeting(route: Route) -> pb.Greeting:
    with _asking(route) as stub:
        return stub.Greet(pb.GreetRequest(), timeout=PROBE_SECONDS)


def statuses(route: Route) -> list[pb.StudyStatus]:
    with _asking(route) as stub:
        return list(stub.Status(pb.StatusRequest(), timeout=PROBE_SECONDS).studies)


@contextmanager
def _asking(route: Route) -> Iterator[RelayStub]:
    try:
        with route.channel() as channel:
            yield RelayStub(channel)
    except grpc.RpcError as error:
        details = printable(error.details() or "")
        if error.code() == grpc.StatusCode.PERMISSION_DENIED:
            raise Refused(f"the coordinator says: {details}") from None
        list(route.probe())
        raise Blocked(f"the coordinator does not accept the call: {details}") from None


def describe(status: pb.StudyStatus) -> str:
    title = f"{status.study_hash[:HASH_SHOWN]}  {status.name}" + f" (run {status.run})" * (
        status.run > 1
    )
    if status.state == pb.STATE_FINISHED:
        state = "finished"
    elif status.state == pb.STATE_HALTED:
        state = f"halted: {status.why_halted}"
    else:
        state = f"{waiting_for(status)}, for {status.seconds_waited / 60:,.0f} min"
    without = f"; went on without {listed(status.absent)}" if status.absent else ""
    return printable(f"{title}: {state}{without}")


def waiting_for(status: pb.StudyStatus) -> str:
    what = f"at step {status.step}" if status.step else "to begin"
    if status.state == pb.STATE_GATHERING:
        what = "to join"
    return printable(f"waiting for {listed(status.awaited)} {what}")


def rival_problem(study: Study, known: list[pb.StudyStatus]) -> str | None:
    """Sites whose copies of a study differ would otherwise wait for each other in vain."""
    for other in known:
        is_namesake = (other.name, other.run) == (study.name, study.run)
        if is_namesake and other.state == pb.STATE_GATHERING and other.study_hash != study.hash:
            ours, theirs = study.hash[:HASH_SHOWN], printable(other.study_hash[:HASH_SHOWN])
            return (
                f"this site's copy is {ours}, but a site has joined another version, {theirs}. "
                "All must use the same file; if that one is abandoned, raise `run`"
            )
    return None
