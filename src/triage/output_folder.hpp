#pragma once

#include "emit/script.hpp"
#include "report/redact.hpp"
#include "report/report.hpp"
#include "triage/ledger.hpp"
#include "triage/options.hpp"

namespace torchtriage {

/// The folder that a run leaves. docs/report.md describes its files. Only one torchtriage writes to it at a time.
/// It never replaces or removes what the user has edited or added: see Ledger.
class OutputFolder {
 public:
  /// Takes a folder that is new or empty; without a name, the first free one of `stem`, `stem`-2...
  /// Throws UsageError.
  static OutputFolder create(const std::optional<fs::path>& name, const std::string& stem = "torchtriage-out");
  /// Throws UsageError.
  static OutputFolder reopen(const fs::path& name);
  /// For reading alone. A repro that was edited is no longer verified. Throws UsageError.
  static Report read_report(const fs::path& name);

  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// As the user named it.
  [[nodiscard]] const fs::path& name() const { return name_; }
  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path versions() const { return path_ / "collect_env.txt"; }
  [[nodiscard]] fs::path log() const { return path_ / "output.log"; }
  [[nodiscard]] fs::path state() const { return path_ / "state"; }
  [[nodiscard]] fs::path capture() const { return state() / "capture"; }
  [[nodiscard]] fs::path verdicts() const { return state() / "verdicts"; }

  void write_job(const Job& job) const;
  [[nodiscard]] Job read_job() const;
  void write_report(const Report& report) const;
  /// Lets later commands know the secrets that the folder holds. The first report does it too.
  void mark_secrets() const;
  /// For the output of this command, also where the run had secrets that this environment lacks.
  [[nodiscard]] Redactor redactor(const std::vector<std::string>& command) const;

  /// Writes the repro of the failure with this index, and its data. It takes the place of `previous`.
  /// Returns its path within the folder.
  [[nodiscard]] std::string write_repro(std::size_t index, const Script& script,
                                        const std::optional<Repro>& previous) const;
  void remove_repro(const Repro& repro) const;
  /// The subfolder for the files of the failure with this index. The first has none unless it must lie `apart`.
  static fs::path place_of(std::size_t index, bool apart = false);
  /// Keeps what a repro printed when it was verified, beside it.
  void write_repro_log(const std::string& repro, std::string_view output) const;
  /// Returns the new file's path within the folder.
  [[nodiscard]] std::string write_beside(const std::string& repro, const std::string& name,
                                         std::string_view text) const;

 private:
  OutputFolder(fs::path name, int lock);
  /// Its data, and what was made from it.
  void remove_companions(const Repro& repro) const;

  fs::path name_;
  fs::path path_;
  int lock_;
  mutable Ledger ledger_;
  mutable bool secrets_marked_ = false;
};

/// A stored repro with the data files beside it. Throws UsageError.
Script read_repro(const fs::path& folder, const Repro& repro);

}  // namespace torchtriage
