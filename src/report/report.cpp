#include "report/report.hpp"

#include <array>

#include "report/fingerprint.hpp"
#include "report/known.hpp"
#include "report/labels.hpp"
#include "report/verdict.hpp"
#include "support/json.hpp"

namespace torchtriage {
namespace {

constexpr std::array kBlames{"user", "environment", "compiler", "unknown"};

Json line_json(const SourceLine& line) {
  return {{"file", line.file}, {"line", line.line}, {"function", or_null(line.function)}, {"code", or_null(line.code)}};
}

SourceLine read_line(const Json& line) {
  return {line.at("file"), line.at("line"), text_field(line, "function"), text_field(line, "code")};
}

Json cause_json(const Cause& cause) {
  return {
      {"kind", cause.kind}, {"text", cause.text}, {"line", or_null(cause.line, line_json)}, {"op", or_null(cause.op)}};
}

Json explanation_json(const Explanation& explanation) {
  const auto varied = [](const Experiment& one) {
    return Json{{"argument", one.subject}, {"value", one.value}, {"outcome", one.outcome}};
  };
  return {{"ablation", array_of(explanation.ablation, varied)},
          {"subsystem", or_null(explanation.subsystem)},
          {"step", or_null(explanation.step)},
          {"no_subsystem", or_null(explanation.no_subsystem)},
          {"workarounds", explanation.workarounds},
          {"releases", array_of(explanation.releases, release_json)},
          {"trace", or_null(explanation.trace)}};
}

Explanation read_explanation(const Json& json) {
  Explanation explanation{.subsystem = text_field(json, "subsystem"),
                          .step = text_field(json, "step"),
                          .no_subsystem = text_field(json, "no_subsystem"),
                          .workarounds = json.at("workarounds"),
                          .trace = text_field(json, "trace")};
  for (const Json& one : json.at("ablation"))
    explanation.ablation.push_back({one.at("argument"), one.at("value"), one.at("outcome")});
  for (const Json& one : json.at("releases")) explanation.releases.push_back(read_release(one));
  return explanation;
}

Json embedded(const std::string& text) { return text.empty() ? Json() : parse_json(text); }

Json neighbour_json(const Neighbour& op) {
  return {{"op", op.name},
          {"line", or_null(op.line, line_json)},
          {"guilty", op.is_guilty},
          {"follows_a_gap", op.follows_a_gap}};
}

Neighbour read_neighbour(const Json& op) {
  return {op.at("op"), op.at("line").is_null() ? std::nullopt : std::optional(read_line(op["line"])), op.at("guilty"),
          op.at("follows_a_gap")};
}

Json recompile_json(const Recompile& one) {
  return {{"function", line_json(one.function)},
          {"argument", or_null(one.argument)},
          {"guard", one.guard},
          {"count", one.count}};
}

Json repro_json(const Repro& repro) {
  const NativeFile cpp = repro.cpp.value_or(NativeFile{});
  const NativeFile kernel = repro.kernel.value_or(NativeFile{});
  return {{"python", repro.python},
          {"verified", repro.verified},
          {"form", repro.form},
          {"needs", repro.needs},
          {"origins", array_of(repro.origins, line_json)},
          {"files", repro.files},
          {"ops", repro.ops},
          {"dtypes", repro.dtypes},
          {"cpp", or_null(cpp.path)},
          {"cpp_build", or_null(cpp.build)},
          {"cpp_run", or_null(cpp.run)},
          {"no_cpp", or_null(repro.no_cpp)},
          {"kernel", or_null(kernel.path)},
          {"kernel_run", or_null(kernel.run)},
          {"symptom", embedded(repro.symptom)},
          {"control", embedded(repro.control)},
          {"neighbours", array_of(repro.neighbours, neighbour_json)},
          {"test", or_null(repro.test)},
          {"passing", or_null(repro.passing)}};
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

Json flaky_json(const Rate& flaky) { return {{"failed", flaky.failed}, {"runs", flaky.runs}}; }

Json reduction_json(const Reduction& reduction) {
  Json passes = Json::object();
  for (const auto& [name, counts] : reduction.passes)
    passes[name] = {{"trials", counts.trials}, {"gains", counts.gains}, {"seconds", counts.seconds}};
  return {{"ops_before", reduction.ops_before}, {"ops_after", reduction.ops_after}, {"trials", reduction.trials},
          {"cache_hits", reduction.cache_hits}, {"discarded", reduction.discarded}, {"probes", reduction.probes},
          {"verdicts", reduction.verdicts},     {"seconds", reduction.seconds},     {"passes", passes},
          {"history", reduction.history}};
}

Json finding_json(const Finding& finding, const Report& report) {
  const Failure& failure = finding.failure;
  const auto name = [](auto value) { return name_of(value); };
  const std::string fingerprint = fingerprint_of(finding, report.target);
  return {{"class", name_of(failure.kind)},
          {"blame", or_null(finding.blame, name)},
          {"phase", or_null(failure.phase, name)},
          {"message", failure.message},
          {"title", or_null(finding.title)},
          {"fingerprint", fingerprint},
          {"fails_job", fails_the_job(finding, report.fail_on)},
          {"state", name_of(novelty_of(finding))},
          {"known", or_null(finding.known, known_json)},
          {"also_known", finding.also_known},
          {"quoted_data", finding.quoted_data},
          {"tests", failure.tests},
          {"signature", failure.signature},
          {"detail", or_null(failure.detail)},
          {"spot", or_null(failure.spot)},
          {"former_signature", or_null(failure.former_signature)},
          {"fatal", failure.fatal},
          {"exception", or_null(failure.exception)},
          {"evidence", failure.evidence},
          {"user_line", or_null(failure.user_line, line_json)},
          {"rank", or_null(failure.rank)},
          {"kernels", failure.kernels},
          {"stack", array_of(failure.stack, line_json)},
          {"difference", or_null(failure.difference, difference_json)},
          {"flaky", or_null(finding.flaky, flaky_json)},
          {"also_on_cpu", or_null(finding.also_on_cpu)},
          {"next_step", failure.next_step},
          {"blame_reason", or_null(finding.blame_reason)},
          {"first_failing_backend", or_null(finding.backend)},
          {"backend_at_fault", or_null(backend_at_fault(finding))},
          {"cause", or_null(finding.cause, cause_json)},
          {"log", or_null(finding.log)},
          {"repro", or_null(finding.repro, repro_json)},
          {"reduction", or_null(finding.reduction, reduction_json)},
          {"no_repro", or_null(finding.obstacle,
                               [](const Obstacle& why) {
                                 return Json{{"step", why.step}, {"reason", why.reason}};
                               })},
          {"issue", or_null(finding.issue)},
          {"labels", labels_for(finding)},
          {"explanation", or_null(finding.explanation, explanation_json)},
          {"regression", or_null(finding.regression, regression_json)},
          {"baseline", or_null(finding.baseline, release_json)},
          {"bisection", array_of(finding.bisection, release_json)},
          {"unblock", or_null(finding.unblock, unblocked_json)},
          {"undecided", or_null(why_undecided(finding))},
          {"next_command", or_null(next_command(finding, fingerprint, "."))},
          {"unfinished", or_null(finding.unfinished)}};
}

Failure read_failure(const Json& json) {
  Failure failure{.kind = parse_failure_class(json.at("class").get<std::string>()).value_or(FailureClass::unknown),
                  .fatal = json.value("fatal", true),
                  .exception = text_field(json, "exception"),
                  .message = json.at("message"),
                  .evidence = text_field(json, "evidence"),
                  .next_step = text_field(json, "next_step"),
                  .rank = optional_field<int>(json, "rank"),
                  .signature = json.at("signature")};
  failure.detail = text_field(json, "detail");
  failure.spot = text_field(json, "spot");
  failure.former_signature = text_field(json, "former_signature");
  failure.kernels = json.value("kernels", failure.kernels);
  failure.tests = json.value("tests", failure.tests);
  for (const Phase phase : {Phase::forward, Phase::backward}) {
    if (text_field(json, "phase") == name_of(phase)) failure.phase = phase;
  }
  if (const auto line = optional_field<Json>(json, "user_line")) failure.user_line = read_line(*line);
  for (const Json& line : json.value("stack", Json::array())) failure.stack.push_back(read_line(line));
  if (const auto found = optional_field<Json>(json, "difference")) failure.difference = read_difference(*found);
  return failure;
}

/// These names get written to and removed, so they may not lead out of the folder.
bool leads_out(const std::string& name) {
  return name.empty() || name[0] == '/' || name.back() == '/' || name.find("..") != std::string::npos || name == "." ||
         name.ends_with("/.");
}

Repro read_repro(const Json& json) {
  Repro repro{json.at("python"), json.at("verified"), json.at("form"), json.at("needs")};
  for (const Json& line : json.at("origins")) repro.origins.push_back(read_line(line));
  repro.files = json.at("files");
  repro.ops = json.value("ops", repro.ops);
  repro.dtypes = json.value("dtypes", repro.dtypes);
  repro.cpp = read_native(json, "cpp");
  repro.kernel = read_native(json, "kernel");
  repro.test = text_field(json, "test");
  repro.passing = text_field(json, "passing");
  for (const Json& op : json.value("neighbours", Json::array())) repro.neighbours.push_back(read_neighbour(op));
  repro.no_cpp = text_field(json, "no_cpp");
  if (const auto symptom = optional_field<Json>(json, "symptom")) repro.symptom = symptom->dump();
  if (const auto control = optional_field<Json>(json, "control")) repro.control = control->dump();
  if (leads_out(repro.python) || std::ranges::any_of(repro.files, leads_out) ||
      (repro.cpp && leads_out(repro.cpp->path)) || (repro.kernel && leads_out(repro.kernel->path))) {
    throw UsageError("it is damaged: a repro's files lie outside the folder");
  }
  return repro;
}

Finding read_finding(const Json& json) {
  Finding finding{.failure = read_failure(json), .log = text_field(json, "log"), .title = text_field(json, "title")};
  if (const auto known = optional_field<Json>(json, "known")) finding.known = read_known(*known);
  finding.also_known = json.value("also_known", finding.also_known);
  finding.quoted_data = json.value("quoted_data", finding.quoted_data);
  finding.stored_fingerprint = text_field(json, "fingerprint");
  finding.issue = text_field(json, "issue");
  if (const auto found = optional_field<Json>(json, "explanation")) finding.explanation = read_explanation(*found);
  if (const auto found = optional_field<Json>(json, "regression")) finding.regression = read_regression(*found);
  if (const auto found = optional_field<Json>(json, "baseline")) finding.baseline = read_release(*found);
  for (const Json& one : json.value("bisection", Json::array())) finding.bisection.push_back(read_release(one));
  if (const auto found = optional_field<Json>(json, "unblock")) finding.unblock = read_unblocked(*found);
  if (const auto flaky = optional_field<Json>(json, "flaky")) finding.flaky = {flaky->at("failed"), flaky->at("runs")};
  for (std::size_t i = 0; i < kBlames.size(); ++i) {
    if (json.at("blame") == kBlames.at(i)) finding.blame = static_cast<Blame>(i);
  }
  finding.also_on_cpu = optional_field<bool>(json, "also_on_cpu");
  finding.blame_reason = text_field(json, "blame_reason");
  finding.backend = text_field(json, "first_failing_backend");
  finding.backend_at_fault = text_field(json, "backend_at_fault");
  finding.undecided = text_field(json, "undecided");
  finding.unfinished = text_field(json, "unfinished");
  if (const auto repro = optional_field<Json>(json, "repro")) finding.repro = read_repro(*repro);
  if (const auto cause = optional_field<Json>(json, "cause")) {
    finding.cause = {cause->at("kind"), cause->at("text"), std::nullopt, text_field(*cause, "op")};
    if (!cause->at("line").is_null()) finding.cause->line = read_line(cause->at("line"));
  }
  if (const auto counts = optional_field<Json>(json, "reduction")) {
    finding.reduction = {counts->at("ops_before"), counts->at("ops_after"), counts->at("trials"),
                         counts->at("cache_hits"), counts->at("discarded"), counts->at("probes"),
                         counts->at("verdicts"),   counts->at("seconds")};
    finding.reduction->history = counts->value("history", finding.reduction->history);
    const Json passes = counts->value("passes", Json::object());
    for (const auto& [name, one] : passes.items())
      finding.reduction->passes[name] = {one.at("trials"), one.at("gains"), one.value("seconds", 0.0)};
  }
  if (const auto why = optional_field<Json>(json, "no_repro")) finding.obstacle = {why->at("step"), why->at("reason")};
  finding.keeps_fingerprint = !finding.stored_fingerprint.empty() && !finding.known && has_final_fingerprint(finding);
  return finding;
}

Json coverage_json(const Coverage& coverage) {
  Json unchecked = Json::array();
  for (const auto& [reason, calls] : coverage.unchecked) unchecked.push_back({{"reason", reason}, {"calls", calls}});
  return {{"calls", coverage.calls()},
          {"checked", coverage.checked},
          {"partly", coverage.partly},
          {"unchecked", unchecked}};
}

Coverage read_coverage(const Json& json) {
  Coverage coverage{json.at("checked"), json.at("partly")};
  for (const Json& entry : json.at("unchecked")) coverage.unchecked[entry.at("reason")] = entry.at("calls");
  return coverage;
}

}  // namespace

std::int64_t Coverage::calls() const {
  std::int64_t all = checked;
  for (const auto& [reason, count] : unchecked) all += count;
  return all;
}

std::string_view name_of(Blame blame) { return kBlames.at(static_cast<std::size_t>(blame)); }

std::string to_json_text(const Report& report) {
  const Target& target = report.target;
  Json json{{"format", kReportFormat},
            {"target",
             {{"exit_code", or_null(target.exit_code)},
              {"signal", or_null(target.signal)},
              {"limit", or_null(target.limit)},
              {"seconds", or_null(target.seconds)},
              {"attempts", target.command.empty() ? Json() : Json(target.attempts)},
              {"cut_short", target.command.empty() ? Json() : Json(target.cut_short)},
              {"identity", or_null(target.identity)},
              {"command", target.command.empty() ? Json() : Json(target.command)},
              {"python", or_null(target.python)},
              {"torch", or_null(target.torch)}}},
            {"failures", array_of(report.findings, [&](const Finding& one) { return finding_json(one, report); })},
            {"fail_on", report.fail_on.empty() ? Json() : Json(report.fail_on)},
            {"known_not_seen", array_of(report.known_not_seen, known_json)},
            {"notes", report.notes},
            {"incomplete", report.incomplete},
            {"checked", or_null(report.checked, coverage_json)},
            {"recompiles", array_of(report.recompiles, recompile_json)},
            {"steps", report.steps}};
  return json_text(json);
}

Report report_from_json_text(std::string_view text) {
  try {
    const Json json = parse_json(text);
    require_format(json, kReportFormat);
    const Json& target = json.at("target");
    Report report{{target.at("command"), optional_field<int>(target, "exit_code"),
                   optional_field<int>(target, "signal"), text_field(target, "limit"),
                   optional_field<double>(target, "seconds"), text_field(target, "python"),
                   text_field(target, "torch")}};
    report.target.attempts = optional_field<int>(target, "attempts").value_or(1);
    report.target.identity = text_field(target, "identity");
    report.target.cut_short = optional_field<bool>(target, "cut_short").value_or(false);
    report.fail_on = optional_field<std::vector<std::string>>(json, "fail_on").value_or(report.fail_on);
    report.notes = json.value("notes", report.notes);
    report.incomplete = json.value("incomplete", report.incomplete);
    if (const auto checked = optional_field<Json>(json, "checked")) report.checked = read_coverage(*checked);
    for (const Json& one : json.value("recompiles", Json::array()))
      report.recompiles.push_back(
          {read_line(one.at("function")), text_field(one, "argument"), one.at("guard"), one.at("count")});
    report.steps = json.value("steps", report.steps);
    for (const Json& entry : json.value("known_not_seen", Json::array()))
      report.known_not_seen.push_back(read_known(entry));
    for (const Json& finding : json.at("failures")) report.findings.push_back(read_finding(finding));
    return report;
  } catch (const Json::exception& error) {
    throw UsageError(std::string("it is damaged: ") + error.what());
  }
}

}  // namespace torchtriage
