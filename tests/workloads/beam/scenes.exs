defmodule Scenes.Shape do
  defstruct [:sides]

  def each(shapes) do
    for shape <- shapes, do: {:probe.here(), shape}
    shapes |> Stream.map(&{:probe.here(), &1}) |> Enum.to_list()
    :ok
  end
end

defimpl String.Chars, for: Scenes.Shape do
  def to_string(_), do: inspect(:probe.here())
end

:probe.start()
Scenes.Shape.each([1, 2])
String.length("#{struct(Scenes.Shape)}!")
Task.async(fn -> {:probe.here(:dirty_io)} end) |> Task.await()
