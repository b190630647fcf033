#include "cli/chosen_moves.h"

#include "core/text.h"

namespace ballast::cli {

Option move_argument(const std::string& otherwise) {
  return {"MOVE", Option::Kind::optional, "The move's number (default: " + otherwise + ")"};
}

std::vector<catalog::Move> chosen_moves(const Arguments& arguments, pg::Connection& catalog,
                                        const std::function<bool(const catalog::Move&)>& applies) {
  if (const auto id = arguments.integer("MOVE")) return {catalog::load_move(catalog, *id)};
  std::vector<catalog::Move> moves = catalog::load_open_moves(catalog);
  std::erase_if(moves, std::not_fn(applies));
  return moves;
}

std::vector<std::int64_t> ids_of(const std::vector<catalog::Move>& moves) {
  std::vector<std::int64_t> ids;
  ids.reserve(moves.size());
  for (const catalog::Move& move : moves) ids.push_back(move.id);
  return ids;
}

std::string name_moves(const std::vector<catalog::Move>& moves) {
  std::vector<std::string> ids;
  ids.reserve(moves.size());
  for (const catalog::Move& move : moves) ids.push_back(std::to_string(move.id));
  return (ids.size() == 1 ? "move " : "moves ") + join_some(ids, 8);
}

}  // namespace ballast::cli
