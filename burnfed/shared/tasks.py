"""What a study can train."""

from typing import Literal, get_args

OutlineTask = Literal["burn", "hand", "palm"]
NetworkTask = Literal["burn", "hand", "palm", "depth"]
Task = Literal["burn", "hand", "palm", "depth", "forest"]

OUTLINE_TASKS: tuple[OutlineTask, ...] = get_args(OutlineTask)
NETWORK_TASKS: tuple[NetworkTask, ...] = get_args(NetworkTask)
TASKS: tuple[Task, ...] = get_args(Task)
