import random

from backport.source.search import files_by_word, files_with

WORDS = ["nms", "nms_rotated", "soft_nms", "a.b", "import *", '"x/', "é", "Nms", "_"]
GLUE = [" ", "\n", "", "(", "é", ".", "\r\n", "9"]


def test_many_searches_find_what_the_first_does_and_start_no_more_git(project, caplog):
    draw = random.Random(0)
    names = ["a.py", "d/b.py", "c.cpp", "d/Makefile.in", "é.py", "binary.py", "d/e/build_x.py"]
    files = {
        name: "".join(draw.choice(WORDS) + draw.choice(GLUE) for _ in range(8)) for name in names
    }
    (project.root / "link.py").symlink_to("nms")
    project.commit("Add", files | {"binary.py": "\0 nms"})
    cases = [
        ([word], endings, whole)
        for word in WORDS
        for endings in ([".py"], ["Makefile*", "build*.py"], [])
        for whole in (True, False)
    ]
    expected = []
    for words, endings, whole in cases:
        with project.open() as repo:
            expected.append(files_with(repo.tree("master"), words, endings, whole_words=whole))
    assert len({tuple(paths) for paths in expected}) > 10
    with project.open() as repo, caplog.at_level("DEBUG", "backport.commands"):
        for _ in range(2):
            caplog.clear()
            found = [files_with(repo.tree("master"), w, e, whole_words=x) for w, e, x in cases]
    assert found == expected and caplog.messages == []


def test_a_picture_that_the_clone_lacks_does_not_stop_a_search_of_all_files(project):
    head = project.commit("Add", {"a.gif": b"GIF\0", "b.in": "nms\n"})
    blob = project.git("rev-parse", f"{head}:a.gif")
    (project.root / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    with project.open() as repo:
        for number in range(9):
            assert files_with(repo.tree(head), ["nms", f"x{number}"]) == ["b.in"]


def test_a_search_for_many_words_finds_for_each_what_git_does(project):
    draw = random.Random(0)
    words = [*WORDS, *(f"w{number}" for number in range(50))]
    files = {
        f"f{number}.cpp": "".join(draw.choice(words) + draw.choice(GLUE) for _ in range(40))
        for number in range(6)
    }
    head = project.commit("Add", files)
    with project.open() as repo:
        found = files_by_word(repo.tree(head), words, (".cpp",))
        for word in words:
            listed = repo.attempt("grep", "-lwF", word, head, "--", "*.cpp").out.decode().split()
            assert found[word] == [row.partition(":")[2] for row in listed], word
    assert sum(map(len, found.values())) > 50
