"""Bisects of a repository whose engine prints speeds that the test chose."""

import json
import signal
import subprocess

from harness import CommandTest, wait_until

ENGINE = """#!/bin/sh
case "$*" in
*--help*) echo '-o, --output <jsonl> --model'; echo -ctk; echo -ctv; exit;;
*--list-devices*) exit;;
esac
echo turn >>"$HOME/turns"
[ -e "$HOME/pause" ] && [ "$(wc -l <"$HOME/turns")" -gt 30 ] && touch "$HOME/paused" && sleep 900
[ {speed} = crash ] && exit 9
echo '{{"n_prompt": 0, "n_gen": 2, "avg_ts": {speed}}}'
"""
BUILD = 'git rev-parse HEAD >>"$HOME/builds" && test ! -e broken && cp engine.sh llama-bench'


class BisectTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.repository = self.home / "their repo"
        self.repository.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        who = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
        words = ["git", *who, "-C", self.repository, *arguments]
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, speed, subject="A change"):
        """A speed may also be "crash", or "broken" for a commit that does not build."""
        engine = self.repository / "engine.sh"
        engine.write_text(ENGINE.format(speed=speed))
        engine.chmod(0o755)
        (self.repository / "broken").unlink(missing_ok=True)
        if speed == "broken":
            (self.repository / "broken").touch()
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def arguments(self, good, bad="main"):
        places = ["--repo", self.repository, "--good", good, "--bad", bad, "--build", BUILD]
        backend = ["--backend", "llama-bench=./llama-bench"]
        return ["bisect", self.model, *places, *backend, "-p", "0", "-n", "2"]

    def lines(self, name):
        return (self.home / name).read_text().splitlines()

    def test_it_names_the_commit_past_broken_ones_and_leaves_the_checkout_alone(self):
        speeds = [100, 100, 100, "crash", "broken", 100]
        line = [self.commit(speed) for speed in speeds]
        culprit = self.commit(90, "Use a *slower* <loop>")
        self.commit(90)
        (self.repository / "engine.sh").write_text("unsaved work")
        before = sorted((path, path.stat().st_mtime_ns) for path in self.repository.rglob("*"))
        printed = self.dyno(*self.arguments(line[0])).stdout
        self.assertIn(f"{culprit}  Use a *slower* <loop>", printed)
        self.assertIn("at 0.900 times the speed of " + line[-1][:9], printed)
        self.assertIn("Hardware:", printed.split("in Markdown:")[1])
        after = sorted((path, path.stat().st_mtime_ns) for path in self.repository.rglob("*"))
        self.assertEqual(before, after)
        found = self.document("show", "last")["bisect"]
        self.assertEqual(found["first_slower"], culprit)
        self.assertEqual(found["steps"][-1]["stage"], "confirmation")
        self.assertIn(0.9, [round(step.get("bad_ratio", 0), 3) for step in found["steps"]])
        self.assertIn("skipped", [step["finding"] for step in found["steps"]])

        built = self.lines("builds")
        self.dyno(*self.arguments(line[0]))
        self.assertLessEqual(set(self.lines("builds")[len(built) :]), {line[4]})
        self.assertIn("bisect's builds", self.dyno("clean").stdout)
        self.assertEqual(list((self.home / "cache/bisect").iterdir()), [])

    def test_a_culprit_that_cannot_be_told_from_a_broken_parent_is_not_named_alone(self):
        line = [self.commit(speed) for speed in (100, "broken", 90, 90)]
        found = self.document(*self.arguments(line[0]), code=1)["bisect"]
        self.assertEqual([one["commit"] for one in found["suspects"]], line[1:3])
        self.assertNotIn("first_slower", found)

    def test_it_follows_a_merge_into_its_branch(self):
        good = self.commit(100)
        self.git("checkout", "-q", "-b", "side")
        side = [self.commit(speed, "On the side") for speed in (100, 90, 90)]
        self.git("checkout", "-q", "main")
        self.commit(100)
        self.git("merge", "-q", "--no-edit", "side")
        self.assertEqual(self.document(*self.arguments(good))["bisect"]["first_slower"], side[1])

    def test_a_slowdown_that_a_branch_took_from_before_the_good_commit_is_not_named(self):
        self.commit(100)
        self.git("branch", "side")
        good = self.commit(70)
        self.git("checkout", "-q", "side")
        self.commit(100, "On the side")
        self.git("merge", "-q", "--no-edit", "main")
        culprit = self.commit(65)
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", "--no-edit", "--no-ff", "side")
        self.assertEqual(self.document(*self.arguments(good))["bisect"]["first_slower"], culprit)

    def test_a_merge_stays_the_answer_if_its_branch_began_at_a_broken_commit(self):
        self.commit("broken")
        self.git("branch", "side")
        good = self.commit(100)
        self.git("checkout", "-q", "side")
        self.commit(90)
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", "--no-edit", "-X", "theirs", "side")
        found = self.document(*self.arguments(good))["bisect"]
        self.assertEqual(found["first_slower"], self.git("rev-parse", "HEAD"))

    def test_shallow_and_partial_clones_are_bisected_from_inside_a_hook(self):
        self.git("config", "uploadpack.allowFilter", "true")
        origin = self.repository
        line = [self.commit(speed) for speed in (80, 100, 90, 91)]
        for name, flag in (("shallow", "--depth=3"), ("partial", "--filter=blob:none")):
            self.git("clone", "-q", flag, origin.as_uri(), self.home / name)
            self.repository = self.home / name
            self.git("update-ref", "refs/heads/main", line[1])
            index = self.repository / ".git/index"
            staged = index.read_bytes()
            hook = {"GIT_INDEX_FILE": str(index), "GIT_DIR": str(self.home / "another")}
            found = self.document(*self.arguments(line[1], "origin/main"), **hook)["bisect"]
            self.assertEqual(found["first_slower"], line[2])
            self.assertEqual(index.read_bytes(), staged)

    def test_builds_are_not_reused_after_their_script_or_flags_change(self):
        line = [self.commit(speed) for speed in (100, 90)]
        script = self.home / "build.sh"
        script.write_text(BUILD)
        arguments = self.arguments(line[0])
        arguments[arguments.index(BUILD)] = "sh ~/build.sh"
        for variables in ({}, {}, {"CXXFLAGS": "-O1"}):
            self.dyno(*arguments, **variables)
        self.assertEqual(self.lines("builds"), line * 2)
        script.write_text(BUILD + " # Edited.")
        self.assertIn(r"q8\_0 KV cache", self.dyno(*arguments, "--kv-type", "q8_0").stdout)
        self.assertEqual(self.lines("builds"), line * 3)

    def test_it_goes_on_after_an_interrupt(self):
        line = [self.commit(speed) for speed in (100, 100, 90, 90, 90)]
        (self.home / "pause").touch()
        process = self.start(*self.arguments(line[0]))
        wait_until((self.home / "paused").exists)
        process.send_signal(signal.SIGINT)
        self.assertIn("unfinished", process.communicate()[0])
        self.assertEqual(process.returncode, 130)
        (self.home / "pause").unlink()
        turns = [len(self.lines("turns"))]
        for _ in ("resumed", "afresh"):
            outcome = self.dyno(*self.arguments(line[0]), "--json")
            self.assertEqual(json.loads(outcome.stdout)["bisect"]["first_slower"], line[2])
            turns.append(len(self.lines("turns")) - sum(turns))
        self.assertLess(turns[1], turns[2] - 20)

    def test_ends_that_do_not_differ_or_do_not_build_are_not_searched(self):
        line = [self.commit(speed) for speed in (100, 90, 100, "broken")]
        printed = self.dyno(*self.arguments(line[0], line[2]), code=1).stdout
        self.assertIn("not slower than the good one", printed)
        self.assertEqual(self.lines("builds"), [line[0], line[2]])
        self.assertIn("its build exited", self.dyno(*self.arguments(line[0]), code=1).stderr)
        self.assertIn("comes after", self.dyno(*self.arguments(line[2], line[0]), code=2).stderr)
        self.assertIn("--good", self.dyno(*self.arguments("nowhere"), code=2).stderr)
