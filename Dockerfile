# One image for the relay, the orchestrator, the dashboard and a site. See docs/containers.md.
FROM python:3.14-slim-bookworm

# libseccomp is for the sandbox of custom code.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libseccomp2 nats-server \
 && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/wattshed/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# torch first, since PyPI's brings gigabytes of CUDA.
COPY requirements.txt /opt/wattshed/
RUN python -m venv /opt/wattshed/venv \
 && pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu \
      --constraint /opt/wattshed/requirements.txt torch \
 && pip install --no-cache-dir --requirement /opt/wattshed/requirements.txt

COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps /tmp/source && rm -rf /tmp/source
COPY --chmod=755 deploy /opt/wattshed/deploy

# A new volume takes the owner of the folder that it is mounted on, so nothing starts as root.
RUN groupadd --gid 10001 wattshed \
 && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp wattshed \
 && install -d -o wattshed -g wattshed -m 700 \
      /data /studies /key /invitation /invitations /invitations/site-1 /invitations/site-2 \
      /invitations/site-3

# The root is read-only, so caches go to /tmp. Networks this small gain little from threads.
ENV HOME=/tmp OMP_NUM_THREADS=1 PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
CMD ["wattshed", "--help"]
