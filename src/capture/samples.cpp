#include "capture/samples.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include <re2/re2.h>

#include "classify/traits.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

/// faulthandler marks where it left frames out, and the agent has added those. Where it gave up at an invalid frame,
/// the agent has added all.
std::string whole(std::string_view sample) {
  std::string text(sample);
  RE2::GlobalReplace(&text, R"((?:  File .*\n)*  <invalid frame>\n(  File ))", R"(\1)");
  RE2::GlobalReplace(&text, R"(\n  \.\.\.\n)", "\n");
  return text;
}

/// The samples up to the last one that is whole, or all if none is. Python cannot add the missing frames while C code
/// runs, as in a long garbage collection, and the time limit may end the process first.
std::vector<std::string_view> up_to_last_whole(std::vector<std::string_view> all) {
  const auto last = std::find_if(all.rbegin(), all.rend(), [](std::string_view sample) {
    return !sample.ends_with("  <invalid frame>\n") && !sample.ends_with("  ...\n");
  });
  if (last != all.rend()) all.erase(last.base(), all.end());
  return all;
}

Failure read_sample(std::string_view sample) { return classify(whole(sample), Ending{.timed_out = true}).at(0); }

/// When the compiler last began something new.
double last_progress(const Records& records) {
  double time = records.started.value_or(0);
  if (!records.calls.empty()) time = std::max(time, records.calls.back().time);
  if (!records.graphs.empty()) time = std::max(time, records.graphs.back().time);
  // A forward graph is lowered as part of the compilation that its Dynamo graph began.
  const auto* backward = last_of(records.aten_graphs, [](const GraphRecord& graph) { return graph.backward; });
  if (backward != nullptr) time = std::max(time, backward->time);
  return time;
}

std::string sampling_times(const fs::path& folder) {
  return fs::exists(folder / "sampled") ? read_file(folder / "sampled") : "";
}

/// When the sample was asked for that has so many `later` ones after it.
double time_of_sample(std::string_view sampled, std::size_t later) {
  const auto times = lines_of(sampled);
  if (times.empty()) return 0;
  return std::strtod(std::string(times[times.size() - 1 - std::min(later, times.size() - 1)]).c_str(), nullptr);
}

}  // namespace

std::vector<std::string_view> samples_in(std::string_view text) {
  static const RE2 kHeading(R"((?:Current thread|Thread) (0x\w+))");
  std::vector<std::string_view> samples;
  std::set<std::string> threads;
  std::size_t start = 0;
  for (const std::string_view line : lines_of(text)) {
    std::string thread;
    if (line.starts_with(' ') || !RE2::PartialMatch(re2::StringPiece(line.data(), line.size()), kHeading, &thread))
      continue;
    if (threads.insert(thread).second) continue;
    const auto at = static_cast<std::size_t>(line.data() - text.data());
    samples.push_back(text.substr(start, at - start));
    start = at;
    threads = {thread};
  }
  if (!threads.empty()) samples.push_back(text.substr(start));
  return samples;
}

int samples_inside(std::string_view samples, const SourceLine& frame) {
  const RE2 pattern(RE2::QuoteMeta(frame.file) + R"(", line \S+ in )" + RE2::QuoteMeta(frame.function) + "\n");
  return static_cast<int>(std::ranges::count_if(samples_in(samples), [&](std::string_view sample) {
    return RE2::PartialMatch(re2::StringPiece(sample.data(), sample.size()), pattern);
  }));
}

int samples_at_work(std::string_view samples) {
  return static_cast<int>(std::ranges::count_if(samples_in(samples), [](std::string_view sample) {
    return sample.find("/subprocess.py\"") == std::string_view::npos;
  }));
}

std::string_view last_stage(std::string_view samples) {
  // Each runs within the ones that are listed after it.
  constexpr std::array<std::pair<std::string_view, const char*>, 6> kStages{{
      {"building", R"(_inductor/(cpp_builder|async_compile)\.py|/triton/)"},
      {"scheduling", R"(_inductor/(scheduler\.py|graph\.py", line \S+ in codegen\n))"},
      {"lowering", R"(_inductor/graph\.py)"},
      {"passes", "_inductor/fx_passes/"},
      {"autograd", "torch/_functorch/"},
      {"tracing", "torch/_dynamo/"},
  }};
  const auto all = up_to_last_whole(samples_in(samples));
  // The very last may be only half written.
  std::string text;
  for (std::size_t i = all.size() - std::min<std::size_t>(all.size(), 2); i < all.size(); ++i) text += all[i];
  for (const auto& [stage, frames] : kStages) {
    if (RE2::PartialMatch(text, frames)) return stage;
  }
  return "";
}

std::optional<SourceLine> hot_frame(std::string_view samples) {
  const auto all = up_to_last_whole(samples_in(samples));
  if (all.empty()) return std::nullopt;
  const std::vector<SourceLine> stack = read_sample(all.back()).stack;
  std::optional<SourceLine> hottest;
  int most = 0;
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    const bool of_the_compiler =
        frame->file.find("/torch/") != std::string::npos || frame->file.find("/triton/") != std::string::npos;
    if (const int count = of_the_compiler ? samples_inside(samples, *frame) : 0; count > most) {
      most = count;
      hottest = *frame;
    }
  }
  return hottest;
}

std::optional<LastMoments> last_moments(const Capture& capture) {
  const std::string sampled = sampling_times(capture.folder());
  std::optional<LastMoments> best;
  for (const ProcessLog& process : capture.processes()) {
    const auto all = samples_in(process.samples);
    const auto samples = up_to_last_whole(all);
    if (samples.empty()) continue;
    LastMoments moments{&process, whole(samples.back()), std::nullopt};
    if (traits_of(read_sample(moments.sample)).sign == Sign::hang) {
      moments.compiling_for = time_of_sample(sampled, all.size() - samples.size()) - last_progress(process.records);
    }
    const auto rank = [](const LastMoments& one) { return std::pair(one.compiling_for, one.process->calls); };
    if (!best || rank(moments) > rank(*best)) best = moments;
  }
  return best;
}

void note_sampling(const fs::path& folder) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  write_file(folder / "sampled", sampling_times(folder) + std::to_string(now.count()) + "\n");
}

}  // namespace torchtriage
