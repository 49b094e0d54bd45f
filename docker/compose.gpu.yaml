# Gives the sites a GPU: docker compose -f docker/compose.yaml -f docker/compose.gpu.yaml up
x-gpu: &gpu
  build: { args: { HARDWARE: cuda } }
  gpus: all

services:
  site-1: *gpu
  site-2: *gpu
  site-3: *gpu
  site-4: *gpu
