#include "report/secret_shapes.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>
#include <string>

#include <re2/re2.h>

namespace torchtriage {
namespace {

/// What must come before a secret.
enum class After {
  anything,
  /// No letter or digit, but for those of an escape such as \n or %20. For prefixes that ordinary words end in.
  a_gap,
};

struct Shape {
  After after;
  /// If it has a group, only that is the secret.
  const char* pattern;
};

// The kinds are those that the scanner gitleaks tells by a prefix, and the tokens of some services for machine
// learning. Lengths are lower bounds, since services lengthen their tokens and messages cut them short.
constexpr std::array kShapes = std::to_array<Shape>({
    // Keys and signed claims: PEM and PGP, PuTTY, age, JWT.
    {After::anything, R"((?s)-----BEGIN[ A-Z0-9_-]*PRIVATE KEY[ A-Z]*-----.*?(?:-----END[ A-Z0-9_-]*-----|$))"},
    {After::anything, R"(Private-Lines: \d+((?:(?:\s|\\[nr])+[\w+/=]{20,})+))"},
    {After::anything, R"(AGE-SECRET-KEY-1\w{20,})"},
    {After::anything, R"(eyJ[\w-]{8,}(?:\.[\w+/-]{8,}){1,4}={0,2})"},
    {After::a_gap, R"((?:eyJ|ZXlK)[\w+/-]{40,}={0,2})"},
    // HTTP. A password can hold / and @, so it runs to the last @, unless it begins like a port and a path.
    {After::anything, R"(://([^\s/@"']+)@)"},
    {After::anything, R"(://[^\s/:"']*:((?:[^\d\s"']|\d+[^\d/\s"']|\d{6})[^\s"']*)@[\w\[])"},
    {After::a_gap, R"((?:Bearer|Basic)(?: |%20)([\w.~+/=%-]{16,}))"},
    {After::a_gap, R"(login(?: -[\w-]+)* ["']?([[:xdigit:]]{32,}))"},
    {After::a_gap, R"((?:-u|--user)[ =]?["']?[\w.@-]+:([^\s"':]{6,}))"},
    {After::anything, R"(hooks\.slack\.com/\w+/([\w/+]{20,}))"},
    {After::anything, R"((?:\.webhook\.office\.com/webhookb2|discord(?:app)?\.com/api/webhooks)/([\w/@-]{20,}))"},
    // Clouds: AWS, Google, Azure, Alibaba, DigitalOcean, Cloudflare, Fly, Heroku, Yandex, OpenShift, Scalingo.
    {After::a_gap, R"((?:A[KSB]IA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16})"},
    {After::a_gap, R"((?:ABSK|bedrock-api-key-)[\w+/]{28,}={0,2})"},
    {After::anything, R"(AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{30,})"},
    {After::anything, R"([\w~.]{3}\dQ~[\w~.-]{30,})"},
    {After::a_gap, R"(LTAI[[:alnum:]]{12,}|do[opr]_v1_[[:xdigit:]]{32,}|v1\.0-[[:xdigit:]]{24}-[[:xdigit:]]{32,})"},
    {After::a_gap, R"((?:fo1|fm1[ar]|fm2)_[\w+/=-]{40,}|(?:HRKU-|AQVN|sha256~|tk-us-)[\w-]{32,})"},
    // Code and packages: GitHub, GitLab, Atlassian, PyPI, npm, RubyGems, Docker, Clojars, Artifactory, Sourcegraph,
    // Sonar.
    {After::anything, R"(gh[pousr]_[[:alnum:]]{20,}|github_pat_\w{20,}|(?:GR1348941|ATATT3)[\w=-]{20,})"},
    {After::a_gap, R"(gl(?:pat|cbt|dt|ffct|ft|imt|agent|oas|ptt|rt|soat)-[\w-]{20,}(?:\.\w{2,9})*)"},
    {After::a_gap, R"((?:pypi-Ag|dckr_[po]at_)[\w-]{20,}|(?:npm_|rubygems_|CLOJARS_|AKCp|cmVmd)[[:alnum:]]{32,})"},
    {After::a_gap, R"((?:sgp_(?:\w+_)?|sq[upa]_)[[:xdigit:]]{40})"},
    // Models and data: Hugging Face, OpenAI and Anthropic, Perplexity, Groq, Replicate, xAI, NVIDIA, Weights & Biases,
    // Databricks, Prefect, PlanetScale, Airtable. Benchmarks have models with names like hf_DistilBert.
    {After::a_gap, R"((?:hf_|api_org_|pplx-|gsk_|r8_|xai-|pn[ub]_)[[:alnum:]]{30,})"},
    {After::a_gap, R"((?:sk-|nvapi-|wandb_v1_|pscale_(?:tkn|oauth|pw)_)[\w-]{20,})"},
    {After::a_gap, R"(dapi[[:xdigit:]]{32}(?:-\d)?|pat[[:alnum:]]{14}\.[[:xdigit:]]{64})"},
    // Stores of secrets and infrastructure: Vault, Terraform, Doppler, 1Password, Pulumi, Harness, Octopus, Infracost.
    {After::a_gap, R"(hv[sbr]\.[\w-]{24,}|\w{14}\.atlasv1\.[\w=-]{40,}|dp\.(?:pt|st|sa|ct)\.[\w.]{40,})"},
    {After::a_gap, R"(A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}|pul-[[:xdigit:]]{40}|[ps]at\.[\w-]{22}\.\w{24}\.\w{20})"},
    {After::a_gap, R"(API-[A-Z0-9]{26,}|ico-[[:alnum:]]{32})"},
    // Monitoring: Grafana, Sentry, New Relic, Dynatrace.
    {After::a_gap, R"((?:glc|glsa|sntry[su])_[\w+/=]{32,}|NR(?:AK|II|JS)-[\w-]{19,}|dt0c01\.\w{24}\.\w{32,})"},
    // Messages: Slack, Telegram, Twilio, SendGrid, Brevo, Mailgun, Mailchimp, Facebook.
    {After::a_gap, R"((?:xox[a-z]|xapp)-[\w-]{10,})"},
    {After::anything, R"(\d{5,16}:AA[\w-]{33,})"},
    {After::a_gap, R"(SK[[:xdigit:]]{32}|SG\.[\w-]{20,}\.[\w-]{20,}|xkeysib-[\w-]{40,}|key-[[:xdigit:]]{32})"},
    {After::a_gap, R"([[:xdigit:]]{32}-us\d\d?|EAA[ACM][\w-]{40,})"},
    // Payments and shipping: Stripe, Square, Shopify, Flutterwave, EasyPost, Shippo, Duffel.
    {After::a_gap, R"((?:[sr]k|shippo|duffel)_(?:test|live|prod)_[[:alnum:]][\w=-]{15,}|whsec_[\w+/=]{24,})"},
    {After::a_gap, R"((?:sq0(?:atp|csp)-|shp(?:at|ca|pa|ss)_|FLWSECK(?:_TEST)?-|EZ[AT]K)[[:alnum:]][\w-]{21,})"},
    // Work: Notion, Linear, Postman, ReadMe, Typeform, Adobe, Frame.io.
    {After::a_gap, R"((?:ntn_|lin_api_|rdme_|p8e-)[[:alnum:]]{32,}|(?:PMAK-|fio-u-)[\w=-]{50,}|tfp_[\w.=-]{59,})"},
});

const std::deque<RE2>& compiled_shapes() {
  static const std::deque<RE2> kCompiled = [] {
    std::deque<RE2> compiled;
    for (const Shape& shape : kShapes) {
      const std::string gap = shape.after == After::a_gap ? R"((?:^|[^[:alnum:]]|\\[nrt]|%[[:xdigit:]]{2}))" : "";
      compiled.emplace_back(gap + "(" + shape.pattern + ")", RE2::Latin1);
    }
    return compiled;
  }();
  return kCompiled;
}

int kind_of(char c) { return std::isdigit(c) != 0 ? 0 : std::isupper(c) != 0 ? 1 : 2; }

/// In random text the kind of character changes at three places in five, and few small letters stand three in a row, as
/// they do in a name like Qwen2VLForConditionalGeneration. Hashes have letters of one case only.
bool is_random(std::string_view word) {
  constexpr std::size_t kShortest = 20;
  if (word.size() < kShortest || std::ranges::count(word, 1, kind_of) < 3 || std::ranges::count(word, 2, kind_of) < 3)
    return false;
  std::size_t in_words = 0;
  std::size_t changes = 0;
  for (std::size_t i = 1, run = 0; i < word.size(); ++i) {
    changes += static_cast<std::size_t>(kind_of(word[i]) != kind_of(word[i - 1]));
    run = kind_of(word[i]) == 2 ? run + 1 : 0;
    in_words += run == 3 ? 3 : static_cast<std::size_t>(run > 3);
  }
  return 5 * changes >= 2 * word.size() && 5 * in_words < 2 * word.size();
}

/// Takes the whole of some base64 in which a run of letters and digits is random.
void add_random_runs(std::string_view text, std::vector<std::string_view>& found) {
  static const RE2 kBase64(R"(([\w+/-]{20,}))", RE2::Latin1);
  static const RE2 kPiece("([[:alnum:]]+)", RE2::Latin1);
  static const RE2 kWord("[a-z]{3,}|[A-Z]{3,}", RE2::Latin1);
  static const RE2 kMangled(R"((?:^|[\W_])_Z[A-Z\d])", RE2::Latin1);
  re2::StringPiece rest(text.data(), text.size());
  for (re2::StringPiece run; RE2::FindAndConsume(&rest, kBase64, &run);) {
    if (RE2::PartialMatch(run, kMangled)) continue;
    const char* begin = nullptr;
    const char* end = nullptr;
    bool random = false;
    const auto finish = [&] {
      if (random) found.emplace_back(begin, end);
      begin = nullptr;
      random = false;
    };
    for (re2::StringPiece piece; RE2::FindAndConsume(&run, kPiece, &piece);) {
      if (RE2::FullMatch(piece, kWord)) {
        finish();
        continue;
      }
      if (begin == nullptr) begin = piece.data();
      end = piece.data() + piece.size();
      random = random || is_random({piece.data(), piece.size()});
    }
    finish();
  }
}

}  // namespace

std::vector<std::string_view> shaped_secrets_in(std::string_view text) {
  std::vector<std::string_view> found;
  const re2::StringPiece whole(text.data(), text.size());
  for (const RE2& shape : compiled_shapes()) {
    const int last = shape.NumberOfCapturingGroups();
    std::array<re2::StringPiece, 3> groups;
    for (std::size_t at = 0; shape.Match(whole, at, text.size(), RE2::UNANCHORED, groups.data(), last + 1);) {
      const re2::StringPiece secret = groups.at(static_cast<std::size_t>(last));
      found.emplace_back(secret.data(), secret.size());
      at = static_cast<std::size_t>(secret.data() + secret.size() - text.data());
    }
  }
  add_random_runs(text, found);
  return found;
}

}  // namespace torchtriage
