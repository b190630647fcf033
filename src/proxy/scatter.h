#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "proxy/exchange.h"
#include "proxy/sql/scatter_plan.h"
#include "proxy/transaction.h"

namespace ballast::proxy {

// One SELECT over several shards. Each shard checks the map's stamp before and after it takes the
// query's snapshot, and gives only the rows that this map assigns to it, so no row is missed or
// seen twice.
class Scatter {
 public:
  Scatter(Client& client, const router::View& view, const Request& request,
          const Placement& placement, const Call& call);

  // Takes the snapshots. Gives the refusal if a shard follows another map. `begin` is a BEGIN that
  // the request itself holds.
  Task<std::optional<Error>> start(const Transaction& transaction, std::string_view begin);
  void put_parameter_description() const;
  void put_row_description(bool bound) const;
  // Adds the rows and their count to the client's replies. `most_rows` is 0 for no limit.
  Task<> deliver(std::size_t most_rows);
  // Gives the servers back.
  Task<> close();

 private:
  struct Column {
    std::string_view name;
    std::uint32_t type = 0;
    std::string_view bytes;  // All of its description but the format.
  };

  static std::vector<Column> columns_in(std::string_view description);
  static void require_same_columns(std::string_view left, std::string_view right,
                                   bool names = true);
  Task<> describe();
  Task<> merge(std::vector<std::string> arrays);
  // Takes an exchange's rows: into `arrays`, or else for the client.
  Task<> read_rows(Exchange& exchange, std::vector<std::string>* arrays);
  void take_row(Message row, std::vector<std::string>* arrays);

  Client& client_;
  const router::View& view_;
  const Placement& placement_;
  const Statement& statement_;
  const ScatterPlan& plan_;
  std::string_view text_;
  Binding binding_;
  std::list<Loan> loans_;
  Exchange::Result described_;
  std::string types_;  // Of the parameters, as every shard can take them.
  std::optional<ScatterQueries> queries_;
  std::string partial_columns_;
  std::size_t rows_ = 0;
  std::size_t most_rows_ = 0;
  std::size_t gathered_bytes_ = 0;
};

}  // namespace ballast::proxy
