# docker build -t ferrokern . && docker run --gpus all ferrokern ferrokern doctor
FROM python:3.12-bookworm

ENV RUSTUP_HOME=/usr/local/rustup CARGO_HOME=/usr/local/cargo PATH=/usr/local/cargo/bin:$PATH
COPY --from=rust:1.95.0-slim-bookworm /usr/local/rustup $RUSTUP_HOME
COPY --from=rust:1.95.0-slim-bookworm /usr/local/cargo $CARGO_HOME

COPY . /src
RUN pip install --no-cache-dir git+file:///src && ferrokern setup && ferrokern doctor
