import os
import subprocess


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def state(folder):
    """Every file's content and mode, and every link's target."""
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
        if not path.is_dir() and ".git" not in path.parts
    }


def git(folder, *arguments, stdin=""):
    done = subprocess.run(
        ["git", *map(str, arguments)], cwd=folder, input=stdin.encode(), capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def edit(name, search, replacement):
    parts = (f"{text}\n" * bool(text) for text in (search, replacement))
    return "{}\n<<<<<<< SEARCH\n{}=======\n{}>>>>>>> REPLACE\n".format(name, *parts)
