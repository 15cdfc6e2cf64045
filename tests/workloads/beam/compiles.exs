# Has the Elixir compiler compile modules that use many macros, without end.
source = fn number ->
  """
  defmodule Service#{rem(number, 5)} do
    use GenServer
    require Logger
    @enforce_keys [:name]
    defstruct name: nil, jobs: [], limit: #{number}
    @type t :: %__MODULE__{name: atom, jobs: list, limit: integer}

    @impl true
    def init(name), do: {:ok, %__MODULE__{name: name}}

    for {verb, code} <- Enum.with_index(~w(get put post patch delete)) do
      @impl true
      def handle_call({unquote(verb), <<size::16, body::binary>>}, _from, state) do
        with true <- size in 1..state.limit,
             [_ | _] = words <- String.split(body, ~r/\\s+/) do
          Logger.debug("\#{state.name} got \#{inspect(words)}")
          jobs = for word <- words, word != "", into: state.jobs, do: {unquote(code), word}
          {:reply, :ok, put_in(state.jobs, jobs)}
        else
          _ -> {:reply, {:error, size}, state}
        end
      rescue
        error in ArgumentError -> {:stop, error, state}
      end
    end
  end
  """
end

Code.put_compiler_option(:ignore_module_conflict, true)
:probe.start()
Stream.iterate(1, &(&1 + 1)) |> Enum.each(&Code.compile_string(source.(&1), "service.ex"))
