"""The proxy in front of the SuperLink.

Flower serves its Fleet, Control and Runtime APIs on one port, and whoever reaches the Control API
can run code on every machine. So that port stays on loopback, and nginx passes on the Fleet API.
"""

import os
import shutil

from federation.network import LOOPBACK, is_loopback, join_address

_TEMPLATE = """\
# Written by `fedward deploy init`. Only Flower's Fleet API gets through.
daemon off;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections 4096; }}
worker_rlimit_nofile 8192;

http {{
    access_log off;
    server_tokens off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;

    server {{
        listen {listen} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        ssl_protocols TLSv1.3;
        # Flower sends arrays in parts of 5 MB.
        client_max_body_size 16m;
        client_header_timeout 20s;

        # The path that is passed on is the one that was matched, not the one that was sent.
        location ~ "^/v1/fleet/([a-z-]+)\\z" {{
            proxy_pass https://{superlink}/v1/fleet/$1;
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_request_buffering off;
        }}

        location / {{
            return 403;
        }}
    }}
}}
"""


def proxy_config(host: str, fleet_port: int, control_port: int) -> str:
    """The whole of nginx's config. It needs no root, and its paths are relative."""
    if is_loopback(host):
        listen = join_address(LOOPBACK if host == "localhost" else host, fleet_port)
    else:
        listen = join_address("::" if ":" in host else "*", fleet_port)
    return _TEMPLATE.format(listen=listen, superlink=join_address(LOOPBACK, control_port))


def find_nginx() -> str | None:
    """The program, which Debian keeps off the path of ordinary users."""
    return shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
