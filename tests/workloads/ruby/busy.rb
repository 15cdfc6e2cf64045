# A program to sample: it renders pages with the standard library's RDoc, ERB, YAML and JSON.
require "erb"
require "json"
require "rdoc"
require "yaml"

class Site
  PAGE = ERB.new("<% rows.each do |row| %><li><%= ERB::Util.h(row['name']) %></li><% end %>")
  TEXT = "= Title\n\nSome *bold* and _slanted_ text, with +code+.\n\n* one\n* two\n\n" * 10

  def rows
    Array.new(60) { |number| { "name" => "<row #{number * 37 % 60}>", "size" => number } }
  end

  def render
    rows = YAML.safe_load(JSON.parse(JSON.generate(self.rows)).to_yaml)
    rows = rows.sort_by { |row| row["name"] }
    html = PAGE.result(binding) + RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(TEXT)
    words = html.scan(/\w+/).each
    loop { words.next }
    Integer("no number") rescue nil
  end
end

Process.kill(:STOP, Process.pid)
Thread.new { loop { Site.new.render } }
loop { Site.new.render }
