"""The rule on addresses, as pure functions. Nothing here opens a connection."""

import random
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import pytest

from keiyaku.sandbox.model import Network
from keiyaku.sandbox.network import addresses, targets, user_proxy
from keiyaku.sandbox.network.access import Access
from keiyaku.sandbox.network.targets import Target

OWN = {ip_address("192.168.1.7"), ip_address("8.1.1.1"), ip_address("2a00::7")}
ZONES = {
    "forbidden": """169.254.0.0/16 0.0.0.0/8 224.0.0.0/4 255.255.255.255 100.100.100.200
        168.63.129.16 192.0.0.192 :: fe80::/10 ff00::/8 fd00:ec2::254""",
    "own": "127.0.0.0/8 ::1 192.168.1.7 8.1.1.1 2a00::7",
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.2.0/24 100.64.0.0/11 fd12::/16 fec0::/10",
    "public": "9.0.0.0/8 172.32.0.0/11 100.128.0.0/9 2606::/16",
}


def disguises(address):
    if address.version == 6:
        return []
    number = int(address)
    found = [int(IPv6Address(prefix)) | number for prefix in ("::ffff:0:0", "64:ff9b::")]
    return [IPv6Address(each) for each in (*found, 0x2002 << 112 | number << 80 | 1)]


def verdict(host, port, address, reach="web", **network):
    access = Access(Network(reach=reach, **network))
    target = Target(host, port)
    refusal = access.by_name(target) or access.by_address(target, ip_address(address), OWN)
    if refusal is None:
        return "permitted"
    return " ".join(refusal.allow) or "never"


@pytest.mark.parametrize("zone", ZONES)
def test_an_address_is_judged_alike_in_every_disguise(zone):
    chance = random.Random(1)
    for network in map(ip_network, ZONES[zone].split()):
        for _ in range(20):
            address = network[chance.randrange(network.num_addresses)]
            for each in (address, *disguises(address)):
                assert addresses.zone(each, OWN) == zone, each
                assert addresses.permits(each, 443, OWN) == (zone in ("public", "private"))
                assert addresses.permits(each, chance.randrange(444, 65536), OWN) == (
                    zone == "public"
                )


def test_a_numeric_host_is_read_as_the_c_library_reads_it():
    chance = random.Random(2)
    for _ in range(2000):
        count = chance.randint(1, 5)
        numbers = [chance.getrandbits(chance.choice([4, 8, 8, 8, 16, 32])) for _ in range(count)]
        host = ".".join(chance.choice(["{}", "0{:o}", "0x{:X}"]).format(each) for each in numbers)
        try:
            expected = IPv4Address(socket.inet_aton(host))
        except OSError:
            expected = None
        assert addresses.numeric(host) == expected, host


def test_each_host_has_one_spelling():
    assert targets.from_authority("0x7F.1.:80") == Target("127.0.0.1", 80)
    assert targets.from_authority("[FE80:0::1%eth0]:80") == Target("fe80::1", 80)
    assert targets.from_url("https://me:pw@A.Test./v1") == Target("a.test", 443)


@pytest.mark.parametrize(
    ("pattern", "matching"),
    [
        ("A.test", ["a.test:443", "a.test:80"]),
        ("a.test:80", ["a.test:80"]),
        ("*.a.test", ["b.a.test:443"]),
        ("*.a.test:80", []),
        ("2a00::1", ["[2a00::1]:443"]),
        ("*", []),
    ],
)
def test_a_pattern_matches_only_the_hosts_that_it_names(pattern, matching):
    every = ["a.test:443", "a.test:80", "b.a.test:443", "ba.test:443", "[2a00::1]:443"]
    assert [t for t in every if targets.matches(pattern, targets.from_authority(t))] == matching


def test_a_name_is_judged_by_what_it_resolves_to():
    assert verdict("a.test", 22, "9.1.1.1") == "permitted"
    assert verdict("a.test", 443, "10.0.0.1") == "permitted"
    assert verdict("a.test", 5432, "10.0.0.1") == "--host a.test"
    assert verdict("a.test", 443, "192.168.1.7") == "--host a.test"
    assert verdict("a.test", 443, "127.0.0.1") == "--port 443"
    assert verdict("a.test", 443, "169.254.0.9") == "never"
    assert verdict("metadata.google.internal", 443, "9.1.1.1") == "never"


def test_a_list_of_hosts_only_narrows():
    assert verdict("a.test", 80, "9.1.1.1", reach=("a.test",)) == "permitted"
    assert verdict("b.test", 80, "9.1.1.1", reach=("a.test",)) == "--host b.test"
    assert verdict("a.test", 80, "10.0.0.1", reach=("a.test",)) == "--host a.test"


def test_an_allowed_host_may_be_private_but_never_link_local():
    assert verdict("a.test", 5432, "10.0.0.1", reach=(), hosts=["*.test"]) == "permitted"
    assert verdict("a.test", 80, "127.0.0.1", hosts=["*.test"]) == "--port 80"
    assert verdict("a.test", 80, "169.254.0.9", hosts=["a.test"]) == "never"
    assert verdict("fe80::1", 80, "fe80::1", hosts=["fe80::1"]) == "never"


def test_an_endpoint_is_in_reach_wherever_it_is_but_only_on_its_port():
    network = {"reach": "disabled", "endpoints": ["http://a.test:8000/v1"]}
    assert verdict("a.test", 8000, "192.168.1.7", **network) == "permitted"
    assert verdict("a.test", 8001, "192.168.1.7", **network) == "never"


@pytest.mark.parametrize(
    ("no_proxy", "applies"),
    [("*", False), ("x, .a.test", False), ("10.0.0.0/8", False), ("a.test:80", True), ("t", True)],
)
def test_no_proxy_takes_names_ports_and_networks(no_proxy, applies):
    env = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}
    chosen = user_proxy.choose(env, "https", Target("b.a.test", 443), [ip_address("10.0.0.1")])
    assert (chosen is not None) == applies
