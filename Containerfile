# mailnb beside a mail server that runs in containers: see docs/install.md.
#   docker build -f Containerfile -t mailnb .
FROM debian:13-slim

RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY mailnb /src/mailnb
COPY filters /src/filters
COPY contrib/systemd /src/contrib/systemd
RUN python3 -m venv /opt/mailnb && /opt/mailnb/bin/pip install --no-cache-dir '/src[postgresql]' \
    && ln -s /opt/mailnb/bin/mailnb /usr/local/bin/ \
    && useradd --uid 10024 --home-dir /var/lib/mailnb --shell /usr/sbin/nologin mailnb \
    && install -d -o mailnb -g mailnb -m 700 /var/lib/mailnb

# Mount the folder of mailnb.toml at /etc/mailnb.
USER mailnb
VOLUME /var/lib/mailnb
EXPOSE 10024
ENTRYPOINT ["mailnb"]
CMD ["serve"]
