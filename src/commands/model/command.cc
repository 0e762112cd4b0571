#include "base/error.h"
#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/commands.h"
#include "commands/model/model_page.h"
#include "measure/invocation.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace {

struct ModelFlags {
  std::string model;
  std::string output;
  bool json = false;
  bool force = false;
};

bool is_synthetic_file(const Path& path, Reporter& reporter) {
  try {
    return ModelSource(path.string(), reporter).name().starts_with(kSyntheticPrefix);
  } catch (const Error&) {
    return false;
  }
}

ExitCode synthesize(const ModelFlags& flags, Reporter& reporter) {
  const SyntheticModel model = parse_synthetic(flags.model);
  const Path path = std::filesystem::absolute(expand_home(flags.output));
  // A slip in tab completion must not overwrite a model that took long to download.
  if (!flags.force && std::filesystem::is_regular_file(path) && !std::filesystem::is_empty(path) &&
      !is_synthetic_file(path, reporter)) {
    throw Error("{} exists and is not a synthetic model. Name another file, or pass --force.",
                path.string());
  }
  const GgufWriter writer = describe_synthetic(model);
  reporter.progress(fmt::format("Writing {}...", format_bytes(writer.file_bytes())));
  writer.write(path);
  reporter.note(fmt::format("Wrote {} ({}) to {}", model.name(), format_bytes(writer.file_bytes()),
                            path.string()));
  return kDone;
}

std::string shape_help() {
  std::vector<std::string> names;
  for (const ModelShape& shape : known_shapes()) names.push_back(shape.name);
  return "SHAPE[:QUANT][:layers=N][:vocabulary=N]. Shapes: " + join(names, ", ");
}

}  // namespace

void add_model_command(Command& root) {
  const auto flags = std::make_shared<ModelFlags>();
  Command group = root.add_command("model", "List or inspect models, or make a synthetic one",
                                   "model show model.gguf");

  Command list = group.add_command("list", "Show the models in the usual folders", "model list");
  list.flag("--json", flags->json, "Print JSON");
  list.on_run([flags](Invocation& invocation) {
    const std::vector<LibraryModel> models = list_library();
    print_output(
        flags->json ? library_json(models) : render_terminal(library_page(models), output_style()),
        invocation.reporter());
    if (models.empty()) {
      invocation.reporter().note(
          "No model was found. Name your folders in LLM_DYNO_MODELS, or use hf:OWNER/REPO.");
    }
    return kDone;
  });

  Command show = group.add_command("show", "Print a model's dimensions and weight types",
                                   "model show model.gguf");
  show.require("MODEL", flags->model, kModelHelp);
  show.flag("--json", flags->json, "Print JSON");
  show.on_run([flags](Invocation& invocation) {
    const ModelSource source(flags->model, invocation.reporter(), ModelSource::Accept::kAnyGguf);
    print_output(
        flags->json ? model_json(source) : render_terminal(model_page(source), output_style()),
        invocation.reporter());
    return kDone;
  });

  Command synth =
      group.add_command("synth", "Write a GGUF with random weights in a real model's shapes",
                        "model synth Llama-3.2-1B:Q4_K_M -o llama-1b.gguf");
  synth.require("SHAPE", flags->model, shape_help());
  synth.require("-o,--output", flags->output, "The file to write");
  synth.flag("--force", flags->force, "Replace the file even if it is not a synthetic model");
  synth.on_run(
      [flags](Invocation& invocation) { return synthesize(*flags, invocation.reporter()); });
}

}  // namespace dyno
