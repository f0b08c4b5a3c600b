#include "logs/stored_log.hpp"

#include <random>

#include <archive.h>
#include <archive_entry.h>
#include <gmock/gmock.h>

#include "../classify/logs.hpp"
#include "support/json.hpp"

namespace torchtriage::logs {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kLog =
    "step 1, loss 0.5\n" +
    traceback(kDynamo + kLowering, "KeyError: 'k <&> \\ é'\n\nfrom user code:\n" + frame("/w/n.py", "f"));

std::vector<StoredLog> stored(std::string_view bytes) {
  const TemporaryFolder folder;
  write_file(folder.path() / "log", bytes);
  return classify_stored(folder.path() / "log", {});
}

void expect_as_clean(std::string_view bytes) {
  EXPECT_EQ(outline(stored(bytes).back().failures), outline(classify(kLog))) << bytes.substr(0, 300);
}

using Setting = int (*)(archive*);

std::string packed(Setting format, Setting filter, const std::vector<std::string>& files) {
  std::string bytes(1U << 20U, '\0');
  std::size_t size = 0;
  archive* writer = archive_write_new();
  format(writer);
  filter(writer);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &size);
  for (const std::string& file : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, std::to_string(&file - files.data()).c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(file));
    archive_write_header(writer, entry);
    archive_write_data(writer, file.data(), file.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes.substr(0, size);
}

std::string gzipped(const std::string& text) {
  return packed(archive_write_set_format_raw, archive_write_add_filter_gzip, {text});
}

std::string zipped(const std::vector<std::string>& files) {
  return packed(archive_write_set_format_zip, archive_write_add_filter_none, files);
}

std::string noise(std::size_t size) {
  std::mt19937 random(1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

/// Each line as a record, made from its text and a time that advances.
template <class Make>
std::vector<std::string> records(Make make) {
  std::vector<std::string> all;
  for (const std::string_view line : lines_of(kLog))
    all.push_back(make(std::string(line), "2025-03-04T09:15:00." + std::to_string(100 + all.size()) + "Z"));
  return all;
}

std::vector<std::string> reversed(const std::vector<std::string>& all) { return {all.rbegin(), all.rend()}; }

TEST(StoredLog, CompressedFilesAndArchivesAreRead) {
  for (const Setting filter :
       {archive_write_add_filter_gzip, archive_write_add_filter_bzip2, archive_write_add_filter_xz,
        archive_write_add_filter_zstd, archive_write_add_filter_lz4}) {
    expect_as_clean(packed(archive_write_set_format_raw, filter, {kLog}));
    expect_as_clean(packed(archive_write_set_format_ustar, filter, {"fine\n", kLog}));
  }
  const auto logs = stored(zipped({noise(5000), zipped({gzipped(kLog)})}));
  ASSERT_EQ(logs.size(), 2);
  EXPECT_FALSE(logs[0].is_text);
  EXPECT_TRUE(logs[1].name.ends_with("log/1/0"));
  EXPECT_EQ(outline(logs[1].failures), outline(classify(kLog)));
}

TEST(StoredLog, WhatIsCutShortIsReadAsFarAsItGoesAndSaysSo) {
  std::string numbers;
  for (unsigned i = 0; i < 60'000; ++i) numbers += std::to_string(i * 2654435761U) + "\n";
  const std::string whole = gzipped(kLog + numbers);
  const StoredLog log = stored(whole.substr(0, whole.size() / 2)).at(0);
  EXPECT_NE(log.damage, "");
  EXPECT_EQ(log.failures.at(0).kind, FailureClass::inductor_error);
  EXPECT_THAT([&] { stored(whole.substr(0, 40)); }, ThrowsMessage<UsageError>(HasSubstr("damaged")));
}

TEST(StoredLog, WhatIsNoTextIsNeverClean) {
  for (const std::string& bytes : {noise(5000), gzipped(noise(5000)), zipped({noise(5000), "3\n"}),
                                   std::string(5000, '\0'), std::string("%PDF-1.7\nBT (text) Tj ET\n")}) {
    EXPECT_THAT(stored(bytes), testing::ElementsAre(testing::Field(&StoredLog::is_text, false)));
  }
  EXPECT_TRUE(stored("").at(0).is_text);
}

TEST(StoredLog, NestingPastTheLimitsIsRefused) {
  std::string bytes = kLog;
  for (int depth = 0; depth < 4; ++depth) bytes = zipped({bytes});
  expect_as_clean(bytes);
  EXPECT_THAT([&] { stored(zipped({bytes})); }, ThrowsMessage<UsageError>(HasSubstr("nested more than 4")));
  EXPECT_THAT([] { stored("{\"log\": " + std::string(100'000, '[') + std::string(100'000, ']') + "}\n"); },
              ThrowsMessage<UsageError>(HasSubstr("nested more than 100")));
}

TEST(StoredLog, AnyUnicodeEncodingAndLineEndIsRead) {
  std::u32string wide;
  for (const char c : replace_all(kLog, "é", "\xE9")) wide += static_cast<unsigned char>(c);
  for (const std::u32string& text : {wide, U"\uFEFF" + wide}) {
    for (const std::vector<int>& shifts : {std::vector{0, 8}, {8, 0}, {0, 8, 16, 24}, {24, 16, 8, 0}}) {
      std::string bytes;
      for (const char32_t code : text) {
        for (const int shift : shifts) bytes += static_cast<char>(code >> shift);
      }
      expect_as_clean(bytes);
    }
  }
  expect_as_clean("\xFF\xFE" + kLog);
  expect_as_clean(std::string(4000, '\0') + kLog);
  expect_as_clean(replace_all(kLog, "\n", "\r"));
  // The end of the first block falls within the traceback.
  expect_as_clean(std::string((1U << 20U) - 100, '.') + "\n" + kLog);
}

TEST(StoredLog, JsonRecordsAreReadInTheOrderOfTheirTimes) {
  const auto docker = records([](const std::string& line, const std::string& time) {
    return Json{{"log", line + "\n"}, {"stream", "stderr"}, {"time", time}}.dump();
  });
  const auto cloud = records([](const std::string& line, const std::string& time) {
    return Json{{"id", time}, {"jsonPayload", {{"message", line}}}, {"tags", {"a b"}}, {"timestamp", time}}.dump();
  });
  for (const auto& lines : {docker, cloud, reversed(cloud)}) {
    const std::string document = "{\"events\": [" + join(lines, ",") + "]}";
    expect_as_clean(join(lines, "\r\n"));
    expect_as_clean("```json\n" + join(lines, "\n") + "\n```\n");
    expect_as_clean(prefixed("pod-1 ", join(lines, "\n")));
    expect_as_clean(document);
    expect_as_clean("[" + join(lines, "\n,") + "\n]");
    expect_as_clean(join(lines, ",\n"));
    expect_as_clean(json_text(parse_json(document)));
  }
  const std::string document = json_text(parse_json("[" + join(docker, ",") + "]"));
  expect_as_clean(document.substr(0, document.size() - 20));
  expect_as_clean(Json{{"level", "error"}, {"msg", "it failed"}, {"exc_info", kLog}}.dump());
  expect_as_clean(Json{{"log", Json{{"message", kLog}}.dump() + "\n"}}.dump());
  expect_as_clean("{\n  \"lr\": 0.1\n}\n{\n" + kLog);
}

TEST(StoredLog, RecordsOfOtherShapesAreRead) {
  const std::string prefix = "2025-03-04T09:15:00Z stderr F ";
  const auto each = [](auto make) { return join(records(make), "\n"); };
  expect_as_clean(each([](const std::string& line, const auto&) {
    return Json{{"MESSAGE", std::vector<unsigned char>(line.begin(), line.end())}}.dump();
  }));
  expect_as_clean(each([&](const std::string& line, const auto&) { return prefix + Json{{"msg", line}}.dump(); }));
  expect_as_clean(
      each([&](const std::string& line, const auto&) { return prefix + "msg=" + Json(line).dump() + " level=error"; }));
  const auto rows = records([](const std::string& line, const std::string& time) {
    return Json::array({{{"field", "@timestamp"}, {"value", time}}, {{"field", "@message"}, {"value", line}}}).dump();
  });
  expect_as_clean("{\"results\": [" + join(reversed(rows), ",") + "]}");
  EXPECT_TRUE(stored(R"({"step": 2, "text": "Killed"})").at(0).failures.empty());
}

TEST(StoredLog, TheStreamsOfJsonRecordsAreReadApart) {
  expect_as_clean(join(records([](const std::string& line, const std::string& /*time*/) {
                         return Json{{"log", line}, {"stream", "stderr"}}.dump() + "\n" +
                                Json{{"log", "step 7"}, {"stream", "stdout"}}.dump();
                       }),
                       "\n"));
}

TEST(StoredLog, OfANotebookOnlyTheOutputsCount) {
  const auto notebook = [](const Json& outputs) {
    const Json cell{{"cell_type", "code"}, {"source", {kNoGradFn}}, {"outputs", outputs}};
    return json_text({{"cells", Json::array({cell})}, {"nbformat", 4}});
  };
  const auto lines = lines_of(kLog);
  expect_as_clean(notebook(Json::array({{{"output_type", "error"}, {"ename", "KeyError"}, {"traceback", lines}}})));
  expect_as_clean(notebook(Json::array({{{"output_type", "stream"}, {"text", kLog}}})));
  EXPECT_TRUE(stored(notebook(Json::array())).at(0).failures.empty());
}

TEST(StoredLog, FluentBitsRecordsAreRead) {
  const auto record = [](const std::string& quoted, const std::string& stream = "stderr") {
    return R"([0] kube.train: [[1741079700.5, {}], {"log"=>)" + quoted + R"(, "stream"=>")" + stream +
           R"(", "kubernetes"=>{"pod_name"=>"a", "restarts"=>2}}])";
  };
  const auto each = [](auto make) { return join(records(make), "\n"); };
  expect_as_clean(each([&](const std::string& line, const auto&) { return record("\"" + line + "\""); }));
  expect_as_clean(each([&](const std::string& line, const auto&) { return record(Json(line).dump()); }));
  expect_as_clean(each([&](const std::string& line, const auto&) {
    return record("\"" + line + "\n\"") + "\n" + record(R"("step 7")", "stdout");
  }));
  expect_as_clean(record("\"" + kLog + "\""));
  expect_as_clean("[0] kube.train: [1741079700.5, {\"log\"=>\"cut short\n" + kLog);
  expect_as_clean(record("\"config\n{\"a\"=>1}\n" + kLog + "\""));
  expect_as_clean("[0] kube.train: [1741079700.5, {\"log\"=>\"a\", \"stream\"=>\n" + kLog + "[{}]\n");
  expect_as_clean("[0] kube.train: [1741079700.5, {\"log\"=>\"cut\n" + Json{{"log", kLog}}.dump());
  EXPECT_TRUE(stored(record(R"("step 7")")).at(0).failures.empty());
}

TEST(StoredLog, TablesPairsMarkupAndEscapesAreRead) {
  const auto rows = records([](const std::string& line, const std::string& time) {
    return time + ",\"" + replace_all(line, "\"", "\"\"") + "\",gpu1";
  });
  expect_as_clean("@timestamp,@message,host\r\n" + join(reversed(rows), "\r\n"));
  expect_as_clean("time;message\n1;\"" + replace_all(kLog, "\"", "\"\"") + "\"\n");
  expect_as_clean("step,text\n1,a\n" + kLog);
  expect_as_clean(join(records([](const std::string& line, const std::string& time) {
                         return "ts=" + time + " level=error msg=" + Json(line).dump();
                       }),
                       "\n"));
  const std::string escaped = replace_all(replace_all(replace_all(kLog, "&", "&amp;"), "<", "&lt;"), "\"", "&quot;");
  expect_as_clean("<!DOCTYPE html>\n<pre>" + replace_all(escaped, "\n", "<br>") + "</pre>");
  expect_as_clean("<?xml version=\"1.0\"?><testcase><failure message=\"no\">" + escaped + "</failure></testcase>");
  expect_as_clean(escaped);
  expect_as_clean("<pre>\n" + kLog + "</pre>\n");
  expect_as_clean("<testsuite><system-err><![CDATA[" + kLog + "]]></system-err></testsuite>");
  expect_as_clean("Mar  4 09:15:00 gpu1 python: " + replace_all(kLog, "\n", "#012") + "\n");
  expect_as_clean("result: " + Json(kLog).dump() + "\n");
}

}  // namespace
}  // namespace torchtriage::logs
