"""What a deployment uploads. The tools read .funcignore by .gitignore's rules."""

import shutil
from pathlib import Path

from pathspec import GitIgnoreSpec


def upload(source, target):
    rules = GitIgnoreSpec.from_lines((source / ".funcignore").read_text().splitlines())

    def ignored(parent, names):
        return [name for name in names if rules.match_file(Path(parent, name).relative_to(source))]

    return shutil.copytree(source, target, ignore=ignored)
