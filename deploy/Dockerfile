# One image for the server and the nodes. From the repository's root:
#   docker build -f deploy/Dockerfile -t fedward .
# Keys are mounted when a container starts, and are never part of the image.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends nginx \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY client_app client_app
COPY compiled compiled
COPY federation federation
COPY fedward fedward
COPY game game
COPY learning learning
COPY server_app server_app
COPY strategies strategies
RUN pip install --no-cache-dir --constraint constraints.txt .

# Any user may write here, so that a container can run as the owner of its keys.
RUN install --directory --mode 1777 /var/lib/fedward
ENV FEDWARD_HOME=/var/lib/fedward HOME=/var/lib/fedward USER=fedward
WORKDIR /var/lib/fedward
USER 1000:1000
EXPOSE 9092 9093
ENTRYPOINT ["fedward"]
