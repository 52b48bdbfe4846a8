"""Starts the service on loopback, measures its capacity, and offers it four times that.

It fails unless each request gets the idle service's answer or a quick refusal, and memory is flat.
Arguments that it does not know, such as --detection.size=320, go to the service. Linux only, for /proc.
"""

import argparse
import http.client
import json
import math
import mmap
import os
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

HOST = "127.0.0.1"
JAR = Path(__file__).parent / "target" / "detection-service.jar"
# A heap that is resident from the start cannot hide a native leak, nor pass for one.
JAVA = ["java", "-Xms256m", "-Xmx256m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC"]
OVERLOAD = 4
QUEUE = 8
CLIENTS = 256
MOST_REQUESTS = 500_000
MOST_SECONDS = 3600
SLOWEST_REFUSAL = 1.0
# Batches round differently.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Reply:
    status: int
    body: Any
    retry_after: str | None


@dataclass(frozen=True)
class Case:
    photo: bytes
    query: dict[str, object]
    expected: Any


@dataclass(frozen=True)
class Service:
    process: subprocess.Popen[bytes]
    port: int

    def ask(self, path: str, photo: bytes | None = None) -> Reply:
        connection = http.client.HTTPConnection(HOST, self.port, timeout=60)
        try:
            method = "GET" if photo is None else "POST"
            connection.request(method, path, photo, {"Content-Type": "application/octet-stream"})
            response = connection.getresponse()
            return Reply(response.status, json.load(response), response.getheader("Retry-After"))
        finally:
            connection.close()

    def detect(self, photo: bytes, query: dict[str, object]) -> Reply:
        return self.ask(f"/detect?{urlencode(query)}", photo)

    def megabytes(self) -> dict[str, float]:
        metrics = self.ask("/metrics").body
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return {
            "heap": metrics["heapBytesAfterCollection"] / 1e6,
            "native": metrics["detector"]["nativeBytes"] / 1e6,
            "resident": pages * mmap.PAGESIZE / 1e6,
        }

    def await_start(self) -> None:
        end = time.monotonic() + 600
        while self.process.poll() is None and time.monotonic() < end:
            try:
                self.ask("/model")
            except ConnectionError:
                time.sleep(0.2)
            else:
                return
        sys.exit("FAILED: the service did not start")


def check(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {complaint}")


def agrees(got: object, expected: object) -> bool:
    if isinstance(got, dict) and isinstance(expected, dict):
        return got.keys() == expected.keys() and all(agrees(got[key], expected[key]) for key in got)
    if isinstance(got, list) and isinstance(expected, list):
        return len(got) == len(expected) and all(map(agrees, got, expected))
    if isinstance(got, float) and isinstance(expected, float):
        return abs(got - expected) <= TOLERANCE
    return got == expected


def idle_cases(service: Service, photo: bytes) -> list[Case]:
    """Requests with different answers, so that one that goes to the wrong client shows."""
    plain = service.detect(photo, {})
    check(plain.status == 200 and bool(plain.body["detections"]), f"a photo must show an object: {plain}")
    labels = [found["label"] for found in plain.body["detections"]]
    print(f"found: {', '.join(labels)}")
    queries: list[dict[str, object]] = [{}, {"topK": 1}, {"threshold": 0.1}, {"classes": labels[-1]}]
    return [Case(photo, query, service.detect(photo, query).body) for query in queries]


def check_errors(service: Service, photo: bytes) -> None:
    mistakes: list[tuple[bytes, dict[str, object], int]] = [
        (photo[:100], {}, 400),
        (photo, {"classes": "no such class"}, 400),
        (bytes((8 << 20) + 1), {}, 413),
        (photo, {"timeoutMs": 1}, 504),
    ]
    for body, query, status in mistakes:
        reply = service.detect(body, query)
        check(reply.status == status, f"expected {status}, but got {reply}")


def capacity(service: Service, cases: list[Case], seconds: float) -> float:
    """Answers a second, with every worker busy and a queue that never overflows."""
    service.detect(cases[0].photo, {})
    workers = len(os.sched_getaffinity(0))
    start = time.monotonic()

    def client(number: int) -> int:
        case, answers = cases[number % len(cases)], 0
        while time.monotonic() - start < seconds:
            answers += service.detect(case.photo, case.query).status == 200
        return answers

    clients = min(CLIENTS, workers + QUEUE // 2)
    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients))) / (time.monotonic() - start)


def send(service: Service, case: Case, due: float) -> tuple[str, float]:
    """The time counts from when the request was due, so a client that lags hides no delay."""
    reply = service.detect(case.photo, case.query)
    seconds = time.monotonic() - due
    if reply.status == 200:
        return ("right" if agrees(reply.body, case.expected) else "wrong"), seconds
    return ("refused" if reply.status == 503 and reply.retry_after else f"status {reply.status}"), seconds


def offer(
    service: Service, cases: list[Case], rate: float, seconds: int
) -> tuple[dict[str, list[float]], list[dict[str, float]]]:
    """An open loop: requests go out on time, whatever became of the earlier ones."""
    count = math.ceil(rate * seconds)
    check(0 < count <= MOST_REQUESTS, f"that would be {count} requests")
    chosen = random.Random(0).choices(cases, k=count)
    requests, samples = [], []
    start = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        for number, case in enumerate(chosen):
            due = start + number / rate
            time.sleep(max(0, due - time.monotonic()))
            requests.append(pool.submit(send, service, case, due))
            if number % math.ceil(rate / 2) == 0:
                samples.append(pool.submit(service.megabytes))
    latencies: dict[str, list[float]] = {}
    for outcome, latency in sorted(request.result() for request in requests):
        latencies.setdefault(outcome, []).append(latency)
    return latencies, [sample.result() for sample in samples]


def judge(latencies: dict[str, list[float]], samples: list[dict[str, float]]) -> None:
    for outcome, times in latencies.items():
        median, p99, most = (1000 * times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.99, 1))
        print(f"{outcome}: {len(times)}, in {median:.0f} ms (median), {p99:.0f} (99%), {most:.0f} (most)")
    peaks = {}
    for kind in samples[0]:
        quarters = (samples[at * len(samples) // 4 : (at + 1) * len(samples) // 4] for at in range(4))
        peaks[kind] = [max(sample[kind] for sample in quarter) for quarter in quarters]
        print(f"{kind} MB, the peak of each quarter: {', '.join(f'{peak:.0f}' for peak in peaks[kind])}")

    check(latencies.keys() == {"right", "refused"}, "expected right answers and refusals, and nothing else")
    check(latencies["refused"][-1] <= SLOWEST_REFUSAL, "a refusal was slow")
    share = len(latencies["right"]) / sum(map(len, latencies.values()))
    check(share >= 0.5 / OVERLOAD, "overload has cost half of the capacity")
    for kind, (first, second, _, last) in peaks.items():
        check(last <= 1.05 * max(first, second) + 32, f"{kind} memory grows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path, help="each must show an object")
    parser.add_argument("--seconds", type=int, default=300, help="how long the overload lasts")
    arguments, settings = parser.parse_known_args()
    if not 10 <= arguments.seconds <= MOST_SECONDS:
        parser.error(f"--seconds must be from 10 to {MOST_SECONDS}")
    photos = [path.read_bytes() for path in arguments.photos]

    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    own = [f"--server.address={HOST}", f"--server.port={port}", f"--detection.queue={QUEUE}"]
    quiet = ["--spring.main.banner-mode=off", "--logging.level.root=error"]
    with subprocess.Popen([*JAVA, "-jar", JAR, *own, *quiet, *settings]) as process:
        try:
            service = Service(process, port)
            service.await_start()
            cases = [case for photo in photos for case in idle_cases(service, photo)]
            check_errors(service, photos[0])
            rate = capacity(service, cases, min(15, arguments.seconds / 4))
            print(f"capacity: {rate:.1f} a second; offering {OVERLOAD * rate:.1f} for {arguments.seconds} s")
            judge(*offer(service, cases, OVERLOAD * rate, arguments.seconds))
        finally:
            process.terminate()
    print("The service held.")


if __name__ == "__main__":
    main()
