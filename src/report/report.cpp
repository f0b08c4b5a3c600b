#include "report/report.hpp"

#include <array>

#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/text.hpp"

namespace torchtriage {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kBlames{"user", "environment", "compiler", "unknown"};

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T, class Convert>
Json or_null(const std::optional<T>& value, const Convert& convert) {
  return value ? Json(convert(*value)) : Json();
}

template <class T>
std::optional<T> optional_field(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? std::optional(object[key].get<T>()) : std::nullopt;
}

std::string text_field(const Json& object, const char* key) {
  return optional_field<std::string>(object, key).value_or("");
}

Json line_json(const SourceLine& line) {
  return {{"file", line.file}, {"line", line.line}, {"function", or_null(line.function)}, {"code", or_null(line.code)}};
}

SourceLine read_line(const Json& line) {
  return {line.at("file"), line.at("line"), text_field(line, "function"), text_field(line, "code")};
}

Json cause_json(const Cause& cause) {
  return {{"kind", cause.kind}, {"text", cause.text}, {"line", or_null(cause.line, line_json)}};
}

Json repro_json(const Repro& repro) {
  Json origins = Json::array();
  std::ranges::transform(repro.origins, std::back_inserter(origins), line_json);
  const NativeFile cpp = repro.cpp.value_or(NativeFile{});
  const NativeFile kernel = repro.kernel.value_or(NativeFile{});
  return {{"python", repro.python},
          {"verified", repro.verified},
          {"form", repro.form},
          {"needs", repro.needs},
          {"origins", origins},
          {"files", repro.files},
          {"ops", repro.ops},
          {"cpp", or_null(cpp.path)},
          {"cpp_build", or_null(cpp.build)},
          {"cpp_run", or_null(cpp.run)},
          {"no_cpp", or_null(repro.no_cpp)},
          {"kernel", or_null(kernel.path)},
          {"kernel_run", or_null(kernel.run)}};
}

std::optional<NativeFile> read_native(const Json& repro, const std::string& key) {
  const auto field = [&](const char* suffix) { return text_field(repro, (key + suffix).c_str()); };
  return field("").empty() ? std::nullopt : std::optional(NativeFile{field(""), field("_build"), field("_run")});
}

Json difference_json(const Difference& difference) {
  return {{"what", difference.what},
          {"index", difference.index},
          {"name", or_null(difference.name)},
          {"kind", difference.kind},
          {"call", difference.call},
          {"got", difference.got},
          {"expected", difference.expected},
          {"absolute", or_null(difference.absolute)},
          {"relative", or_null(difference.relative)},
          {"rounding", or_null(difference.rounding)},
          {"integer", difference.integer},
          {"wrong", difference.wrong},
          {"elements", difference.elements}};
}

Difference read_difference(const Json& json) {
  return {json.at("what"),
          json.at("index"),
          text_field(json, "name"),
          json.at("kind"),
          json.at("got"),
          json.at("expected"),
          optional_field<double>(json, "absolute"),
          optional_field<double>(json, "relative"),
          optional_field<double>(json, "rounding"),
          json.at("integer"),
          json.at("wrong"),
          json.at("elements"),
          json.at("call")};
}

Json flaky_json(const Flakiness& flaky) { return {{"failed", flaky.failed}, {"runs", flaky.runs}}; }

Json reduction_json(const Reduction& reduction) {
  return {{"ops_before", reduction.ops_before}, {"ops_after", reduction.ops_after}, {"trials", reduction.trials},
          {"cache_hits", reduction.cache_hits}, {"discarded", reduction.discarded}, {"probes", reduction.probes},
          {"verdicts", reduction.verdicts},     {"seconds", reduction.seconds}};
}

Json finding_json(const Finding& finding) {
  const Failure& failure = finding.failure;
  const auto name = [](auto value) { return name_of(value); };
  Json stack = Json::array();
  std::ranges::transform(failure.stack, std::back_inserter(stack), line_json);
  return {{"class", name_of(failure.kind)},
          {"blame", or_null(finding.blame, name)},
          {"phase", or_null(failure.phase, name)},
          {"message", failure.message},
          {"fingerprint", fingerprint_of(finding)},
          {"signature", failure.signature},
          {"fatal", failure.fatal},
          {"exception", or_null(failure.exception)},
          {"evidence", failure.evidence},
          {"user_line", or_null(failure.user_line, line_json)},
          {"rank", or_null(failure.rank)},
          {"kernels", failure.kernels},
          {"stack", stack},
          {"difference", or_null(failure.difference, difference_json)},
          {"flaky", or_null(finding.flaky, flaky_json)},
          {"also_on_cpu", or_null(finding.also_on_cpu)},
          {"next_step", failure.next_step},
          {"blame_reason", or_null(finding.blame_reason)},
          {"first_failing_backend", or_null(finding.backend)},
          {"cause", or_null(finding.cause, cause_json)},
          {"log", or_null(finding.log)},
          {"repro", or_null(finding.repro, repro_json)},
          {"reduction", or_null(finding.reduction, reduction_json)},
          {"no_repro", or_null(finding.obstacle,
                               [](const Obstacle& why) {
                                 return Json{{"step", why.step}, {"reason", why.reason}};
                               })},
          {"unfinished", or_null(finding.unfinished)}};
}

Finding read_finding(const Json& json) {
  Finding finding;
  finding.failure.kind = parse_failure_class(json.at("class").get<std::string>()).value_or(FailureClass::unknown);
  finding.failure.message = json.at("message");
  finding.failure.signature = json.at("signature");
  finding.failure.exception = text_field(json, "exception");
  finding.failure.evidence = text_field(json, "evidence");
  finding.failure.kernels = json.value("kernels", finding.failure.kernels);
  for (const Phase phase : {Phase::forward, Phase::backward}) {
    if (text_field(json, "phase") == name_of(phase)) finding.failure.phase = phase;
  }
  if (const auto found = optional_field<Json>(json, "difference")) finding.failure.difference = read_difference(*found);
  if (const auto flaky = optional_field<Json>(json, "flaky")) finding.flaky = {flaky->at("failed"), flaky->at("runs")};
  for (std::size_t i = 0; i < kBlames.size(); ++i) {
    if (json.at("blame") == kBlames.at(i)) finding.blame = static_cast<Blame>(i);
  }
  finding.also_on_cpu = optional_field<bool>(json, "also_on_cpu");
  finding.blame_reason = text_field(json, "blame_reason");
  finding.backend = text_field(json, "first_failing_backend");
  finding.unfinished = text_field(json, "unfinished");
  if (const auto repro = optional_field<Json>(json, "repro")) {
    finding.repro = {repro->at("python"), repro->at("verified"), repro->at("form"), repro->at("needs")};
    for (const Json& line : repro->at("origins")) finding.repro->origins.push_back(read_line(line));
    finding.repro->files = repro->at("files");
    finding.repro->ops = repro->value("ops", finding.repro->ops);
    finding.repro->cpp = read_native(*repro, "cpp");
    finding.repro->kernel = read_native(*repro, "kernel");
    finding.repro->no_cpp = text_field(*repro, "no_cpp");
    // These names get written to and removed, so they may not lead out of the folder.
    const auto leads_out = [](const std::string& name) {
      return name.empty() || name[0] == '/' || name.back() == '/' || name.find("..") != std::string::npos ||
             name == "." || name.ends_with("/.");
    };
    if (leads_out(finding.repro->python) || std::ranges::any_of(finding.repro->files, leads_out) ||
        leads_out(finding.repro->cpp.value_or(NativeFile{"none"}).path) ||
        leads_out(finding.repro->kernel.value_or(NativeFile{"none"}).path)) {
      throw UsageError("it is damaged: a repro's files lie outside the folder");
    }
  }
  if (const auto cause = optional_field<Json>(json, "cause")) {
    finding.cause = {cause->at("kind"), cause->at("text")};
    if (!cause->at("line").is_null()) finding.cause->line = read_line(cause->at("line"));
  }
  if (const auto counts = optional_field<Json>(json, "reduction")) {
    finding.reduction = {counts->at("ops_before"), counts->at("ops_after"), counts->at("trials"),
                         counts->at("cache_hits"), counts->at("discarded"), counts->at("probes"),
                         counts->at("verdicts"),   counts->at("seconds")};
  }
  if (const auto why = optional_field<Json>(json, "no_repro")) finding.obstacle = {why->at("step"), why->at("reason")};
  return finding;
}

}  // namespace

std::string_view name_of(Blame blame) { return kBlames.at(static_cast<std::size_t>(blame)); }

std::string fingerprint_of(const Finding& finding) {
  const Failure& failure = finding.failure;
  if (!is_textless(failure) || !finding.repro) return fingerprint_of(failure.signature);
  // A wrong result is the same one whether the program's comparison or torchtriage's found it.
  const std::string_view base = failure.kind == FailureClass::wrong_result ? name_of(failure.kind) : failure.signature;
  const std::string_view phase = name_of(failure.phase.value_or(Phase::forward));
  return fingerprint_of(join({std::string(base), std::string(phase), join(finding.repro->ops, " ")}, " | "));
}

std::string to_json_text(const Report& report) {
  const Target& target = report.target;
  Json json{{"format", kReportFormat},
            {"target",
             {{"exit_code", or_null(target.exit_code)},
              {"signal", or_null(target.signal)},
              {"limit", or_null(target.limit)},
              {"seconds", or_null(target.seconds)},
              {"attempts", target.command.empty() ? Json() : Json(target.attempts)},
              {"command", target.command.empty() ? Json() : Json(target.command)},
              {"python", or_null(target.python)},
              {"torch", or_null(target.torch)}}},
            {"failures", Json::array()},
            {"notes", report.notes}};
  for (const Finding& finding : report.findings) json["failures"].push_back(finding_json(finding));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Report report_from_json_text(std::string_view text) {
  try {
    const Json json = Json::parse(text);
    if (json.at("format").get<int>() > kReportFormat) throw UsageError("it was written by a later torchtriage");
    const Json& target = json.at("target");
    Report report{{target.at("command"), optional_field<int>(target, "exit_code"),
                   optional_field<int>(target, "signal"), text_field(target, "limit"),
                   optional_field<double>(target, "seconds"), text_field(target, "python"),
                   text_field(target, "torch")}};
    report.target.attempts = optional_field<int>(target, "attempts").value_or(1);
    for (const Json& finding : json.at("failures")) report.findings.push_back(read_finding(finding));
    return report;
  } catch (const Json::exception& error) {
    throw UsageError(std::string("it is damaged: ") + error.what());
  }
}

}  // namespace torchtriage
