#include "commands/sweep/launch.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno::sweep {
namespace {

// A container may have to start, or a job to be scheduled.
constexpr double kBriefSeconds = 120;
constexpr int kNeverSeconds = 999'999'999;

// Both scripts are sent as one line, with no single quote or backslash, so that they pass through
// any login shell.
//
// Arguments: the silence in seconds, the port in hexadecimal or "-", NAME=VALUE..., "--", and the
// program. sh cannot read with a time limit, so lines and ticks of a clock are merged into one
// pipe. A server that we have just stopped is given a moment to free its port.
constexpr std::string_view kSupervisor = R"sh(
limit=$1; port=$2; shift 2;
tries=0;
while [ "$port" = - ] && break; grep -qs ":$port [0-9A-F]*:0000 0A" /proc/net/tcp /proc/net/tcp6; do
  tries=$((tries + 1)); if [ $tries -gt 2 ]; then echo "llm-dyno: port taken"; exit 98; fi; sleep 1;
done;
end_tree() { for other in $(cat /proc/$1/task/*/children 2>/dev/null); do end_tree $other; done; kill -KILL $1; };
exec 3<&0 </dev/null;
{ until [ "$1" = -- ]; do export "$1"; shift; done; shift; exec "$@"; } 3<&- & child=$!;
[ "$port" = - ] || echo "llm-dyno: started";
{ exec 2>/dev/null; { while read -r line <&3 && echo beat; do :; done; echo end; } & reader=$!;
  trap "" PIPE; while sleep 1 && echo tick; do :; done; kill $reader; } |
{ exec >/dev/null 2>&1; quiet=0;
  while [ $quiet -lt $limit ] && read -r event; do
    case $event in beat) quiet=0;; tick) quiet=$((quiet + 1));; *) break;; esac;
  done; end_tree $child; } & watcher=$!;
wait $child; code=$?; kill $watcher 2>/dev/null; exit $code
)sh";

// Arguments: NAME=VALUE..., "--", and candidates for the program. A build's work is done in its
// libraries, so they count too.
constexpr std::string_view kInspector = R"sh(
say() { [ -z "$2" ] || echo "llm-dyno: $1=$2"; };
read -r line; say input "$line";
own_path=$PATH; until [ "$1" = -- ]; do export "$1"; shift; done; shift;
for name in "$@"; do
  program=$(command -v -- "$name") && [ -f "$program" ] && [ -x "$program" ] && break; program=;
done;
PATH=$own_path; [ -n "$program" ] || exit 0;
say program "$program";
say checksum "$({ echo "$program"; ls -d -- "${program%/*}"/libggml*.so "${program%/*}"/libllama*.so;
  ldd "$program" | grep -E "lib(ggml|llama).* => /" | sed "s/.* => //; s/ (0x.*//"; } 2>/dev/null |
  while read -r file; do cksum <"$file"; done | sort -u | cksum)";
say kernel "$(uname -sr)";
say driver "$(cat /sys/module/amdgpu/version /sys/module/nvidia/version 2>/dev/null | head -n 1)";
say rocm "$(cat "${ROCM_PATH:-/opt/rocm}"/.info/version 2>/dev/null || { rpm -q rocm-runtime | grep -v " "; } 2>/dev/null)";
say mesa "$({ dpkg-query -W mesa-vulkan-drivers | cut -f 2; rpm -q mesa-vulkan-drivers | grep -v " "; pacman -Q mesa; } 2>/dev/null | head -n 1)"
)sh";

std::string on_one_line(std::string_view script) {
  Words lines;
  for (const std::string_view line : split(trim(script), '\n')) lines.emplace_back(trim(line));
  return join(lines, " ");
}

std::string remote_word(const std::string& word) {
  return word.starts_with("~/") ? "~/" + shell_word(word.substr(2)) : shell_word(word);
}

void add_arguments(const Variables& variables, const Words& rest, Words& words) {
  for (const auto& [name, value] : variables) words.push_back(fmt::format("{}={}", name, value));
  words.emplace_back("--");
  words.insert(words.end(), rest.begin(), rest.end());
}

// These pass on standard input only when asked to.
Words with_standard_input(Words launcher) {
  for (size_t index = 0; index + 1 < launcher.size(); ++index) {
    const std::string name = Path(launcher[index]).filename().string();
    if ((name != "docker" && name != "podman" && name != "kubectl") ||
        (launcher[index + 1] != "exec" && launcher[index + 1] != "run")) {
      continue;
    }
    if (std::count(launcher.begin(), launcher.end(), "-i") == 0) {
      launcher.insert(launcher.begin() + static_cast<int64_t>(index) + 2, "-i");
    }
    break;
  }
  return launcher;
}

[[noreturn]] void explain_unreachable(const Place& place, const Outcome& outcome) {
  const std::string ending = last_lines(outcome.output, 8);
  if (place.worker != nullptr && outcome.exit.code == 255) {
    const bool is_host_key =
        outcome.output.find("Host key verification failed") != std::string::npos;
    throw Error("ssh cannot log in without asking. {} It says:\n{}",
                is_host_key
                    ? "Its host key is unknown or has changed: check it with plain ssh first."
                    : "Check that plain ssh gets there with a key.",
                ending);
  }
  throw Error("its launcher or shell {}. It says:\n{}", outcome.exit.describe(), ending);
}

}  // namespace

ProcessCommand Place::command(const Words& words) const {
  Words all = with_standard_input(launcher);
  all.insert(all.end(), words.begin(), words.end());
  for (std::string& word : all) {
    word = worker == nullptr ? expand_home(word).string() : remote_word(word);
  }
  if (worker == nullptr) return {all};
  Words ssh{"ssh", "-T"};
  if (worker->ssh_port != 0) ssh.insert(ssh.end(), {"-p", std::to_string(worker->ssh_port)});
  // The first value of an option counts, so the user's own flags go before ours.
  ssh.insert(ssh.end(), worker->ssh_flags.begin(), worker->ssh_flags.end());
  // A shared connection would outlive us, with its tunnel.
  for (const std::string& option :
       Words{"BatchMode=yes", "ControlPath=none", "RemoteCommand=none", "ConnectTimeout=15",
             "ServerAliveCountMax=3",
             fmt::format("ServerAliveInterval={}", std::max(1, silence_seconds / 3))}) {
    ssh.insert(ssh.end(), {"-o", option});
  }
  ssh.insert(ssh.end(), tunnel.begin(), tunnel.end());
  ssh.insert(ssh.end(), {"--", worker->host, join(all, " ")});
  return {ssh};
}

ProcessCommand supervised(const Place& place, const Words& program,
                          const Supervision& supervision) {
  if (place.is_plain()) {  // ChildProcess itself ends it.
    ProcessCommand command = place.command(program);
    command.variables = supervision.variables;
    return command;
  }
  Words words{
      "sh",
      "-c",
      supervisor_script(),
      "llm-dyno-supervisor",
      std::to_string(supervision.silence_seconds > 0 ? supervision.silence_seconds : kNeverSeconds),
      supervision.port == 0 ? "-" : fmt::format("{:04X}", supervision.port)};
  add_arguments(supervision.variables, program, words);
  return place.command(words);
}

Outcome run_briefly(const ProcessCommand& command, const std::string& input) {
  ChildProcess process(command);
  process.send_line(input);
  const Deadline deadline(kBriefSeconds);
  Outcome outcome;
  while (!process.is_over()) {
    const ChildProcess::Pieces pieces = process.read_some(deadline);
    if (std::ssize(outcome.output) < kMebibyte) outcome.output += pieces.output + pieces.errors;
  }
  outcome.exit = process.wait(deadline);
  return outcome;
}

PlaceFacts inspect(const Place& place, const Variables& variables, const Words& candidates) {
  Words words{"sh", "-c", on_one_line(kInspector), "llm-dyno-inspector"};
  add_arguments(variables, candidates, words);
  const Outcome outcome = run_briefly(place.command(words), "heard");
  if (!outcome.exit.succeeded()) explain_unreachable(place, outcome);
  constexpr std::string_view kFactMark = "llm-dyno: ";
  PlaceFacts facts;
  for (std::string_view line : split(outcome.output, '\n')) {
    const size_t mark = line.find(kFactMark);
    const size_t equals = line.find('=', mark);
    if (equals == std::string_view::npos) continue;
    facts.versions[std::string(
        line.substr(mark + kFactMark.size(), equals - mark - kFactMark.size()))] =
        std::string(trim(line.substr(equals + 1)));
  }
  facts.program = property_text(facts.versions, "program");
  facts.versions.erase("program");
  if (facts.versions.erase("input") == 0) {
    throw Error(
        "its launcher does not pass standard input on, so what it starts could not be stopped. Add "
        "its flag for that, such as -i.");
  }
  if (facts.program.empty()) {
    throw Unavailable("it has no {}. Give the program's path in the plan.",
                      join(candidates, ", and no "));
  }
  return facts;
}

const std::string& supervisor_script() {
  static const std::string script = on_one_line(kSupervisor);
  return script;
}

std::string shell_text(const ProcessCommand& command) {
  const std::string& script = supervisor_script();
  Words words;
  for (const auto& [name, value] : command.variables) {
    words.push_back(name + "=" + shell_word(value));
  }
  for (std::string word : command.words) {
    if (const size_t start = word.find(script); start != std::string::npos) {
      word.replace(start, script.size(), kSupervisorName);
    }
    // A remote command is quoted already, and reads better in the other kind of quotes.
    const bool is_remote =
        word.find('\'') != std::string::npos && word.find_first_of("\"$`\\!") == std::string::npos;
    words.push_back(is_remote ? fmt::format("\"{}\"", word) : shell_word(word));
  }
  return join(words, " ");
}

}  // namespace dyno::sweep
