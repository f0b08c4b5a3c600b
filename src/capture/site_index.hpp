#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "capture/capture.hpp"

namespace torchtriage {

/// Finds the site of a failure among the records of a capture, each of which it classifies once.
class SiteIndex {
 public:
  explicit SiteIndex(const Capture& capture);

  [[nodiscard]] std::optional<Site> locate(const Failure& failure) const;

 private:
  struct Sighting {
    double time = 0;
    Site site;
  };

  /// The first sighting of each failure, over all and in each test.
  class Sightings {
   public:
    void add(const Failure& failure, const Record& record, const Site& site);
    [[nodiscard]] std::optional<Site> first_of(const Failure& failure) const;

   private:
    /// By a name of the failure, and then by the test: "" for none, and missing for any.
    std::unordered_map<std::string, std::map<std::optional<std::string>, Sighting>> first_;
  };

  void add(const ProcessLog& process);
  [[nodiscard]] std::optional<Site> find(const Failure& failure) const;

  Sightings raised_;
  Sightings fallbacks_;
  Sightings uncaught_;
  std::unordered_map<std::string, Site> mismatches_;
  std::unordered_map<std::string, Site> noted_;
  std::unordered_map<std::string, Site> tests_;
  std::set<std::pair<const ProcessLog*, std::int64_t>> cached_graphs_;
  std::vector<std::pair<Failure, const ProcessLog*>> crashes_;
  /// The process that was compiling as time ran out.
  const ProcessLog* hanging_ = nullptr;
  /// For a failure that no record shows.
  const ProcessLog* likeliest_ = nullptr;
};

}  // namespace torchtriage
