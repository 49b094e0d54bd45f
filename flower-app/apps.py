"""Flower looks for the two apps in this folder."""

from burnfed.simulation import flower_app

server = flower_app.server
client = flower_app.client
