#pragma once

#include <map>
#include <string>
#include <vector>

#include "proxy/transaction.h"
#include "proxy/wire/copy_rows.h"

namespace ballast::proxy {

// A COPY FROM STDIN. Its rows go to their owners in batches, each a COPY of its own behind a
// guard, so a batch can follow a cutover. Every shard commits only once all have taken their rows.
class CopyIn {
 public:
  CopyIn(Client& client, Transaction& transaction, const Statement& statement,
         const Command& command, std::optional<ShardId> only_shard);

  void put_invitation() const;
  // Reads the data, and adds the CommandComplete to the client's replies.
  Task<> run();
  // Rolls back what has not been committed, and gives the servers back.
  Task<> close();

 private:
  struct Part {
    std::string data;
    std::vector<Key> guarded;  // Its first key, and one of each moving slice.
  };
  using Parts = std::map<ShardId, Part>;

  void take_rows();
  Task<> send_batch();
  // The table as it is sharded now, which a rekey may change while the rows arrive.
  [[nodiscard]] const Relation& table_in(const Schema& schema) const;
  [[nodiscard]] std::string key_of(const Schema& schema, const Relation& table,
                                   std::string_view row, std::int64_t number) const;
  [[nodiscard]] Key choose_way(const KeyPlacer& placer, const Key& key, std::string_view row) const;
  [[nodiscard]] Key place_row(KeyPlacer& placer, const Relation& table, std::string_view row,
                              std::int64_t number) const;
  [[nodiscard]] Parts divide(KeyPlacer& placer) const;
  Task<Server*> server_for(const router::View& view, ShardId shard);
  Task<std::optional<Error>> guard(const router::View& view, const Parts& parts);
  Task<> commit();

  Client& client_;
  Transaction& transaction_;
  std::string_view text_;
  const CopyPlan& plan_;
  const std::vector<Mention>& mentions_;
  std::optional<ShardId> only_shard_;
  Dialect dialect_;
  CopyFormat format_;
  CopyRows reader_;
  std::string batch_;
  std::vector<std::size_t> rows_;  // Where each ends in the batch.
  std::map<ShardId, Loan> loans_;
  std::int64_t copied_ = 0;
};

}  // namespace ballast::proxy
